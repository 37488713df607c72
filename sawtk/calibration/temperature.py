"""Fits the scale and bias of a model's logits on held-out predictions."""

import torch
from torch import Tensor, nn

_SCALES = 1.05 ** torch.arange(-45.0, 46.0)
_PRIOR_EXPONENTS = (0.0, 0.25, 0.5, 0.75, 1.0)


def fit_confidence_scale(logits: Tensor, labels: Tensor, unknown_score: Tensor, deviation: float = 0.5) -> float:
    """Return the factor of `logits`, `[N, K]`, whose confidences best predict which of the N predictions are correct.

    Unlike the cross-entropy of all classes, this loss is not dominated by a few wrong labels. The log of the factor
    has a Gaussian prior with the standard `deviation`, which decides if there are few images or no errors.
    """
    is_correct = (logits.argmax(1) == labels).float()
    confidences = torch.stack([(scale * logits).softmax(1).amax(1) for scale in _SCALES]) * (1 - unknown_score)
    losses = nn.functional.binary_cross_entropy(
        confidences.clamp(0.01, 0.99), is_correct.expand_as(confidences), reduction="none"
    )
    return float(_SCALES[(losses.sum(1) + (_SCALES.log() / deviation).square() / 2).argmin()])


def fit_prior_bias(logits: Tensor, labels: Tensor, labeled_counts: Tensor) -> Tensor:
    """Return the bias `[K]` that removes what remains of the prior of `labeled_counts` from `logits`, `[N, K]`."""
    log_prior = (labeled_counts / labeled_counts.mean()).log()
    weights = 1 / labels.bincount(minlength=len(labeled_counts)).clamp(min=1)
    biases = [-exponent * log_prior for exponent in _PRIOR_EXPONENTS]
    return min(
        biases, key=lambda bias: float(nn.functional.cross_entropy(logits + bias, labels, weights, reduction="sum"))
    )
