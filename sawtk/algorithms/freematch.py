"""FreeMatch (Wang et al., 2023)."""

from typing import Any

import torch
from torch import Tensor

from sawtk.algorithms.fixmatch import FixMatch
from sawtk.balancers import StepContext
from sawtk.balancers.base import SETS_MASK
from sawtk.collectives import gather
from sawtk.losses.terms import Losses
from sawtk.options import Fraction, NonNegative
from sawtk.registry import ALGORITHMS
from sawtk.stats import EPSILON, confident, normalize, to_hard_labels


@ALGORITHMS.register_module()
class FreeMatch(FixMatch):
    """FixMatch with the threshold g · p̃_k / max p̃, and a fairness term.

    g, p̃ and h̃ are running means of the confidence, the probabilities and the predicted classes.
    The fairness term has the sign of the authors' code, and is computed on each process's local batch.
    """

    claims = (SETS_MASK,)
    fixed_options = ("threshold",)
    confidence: Tensor
    mean_probs: Tensor
    mean_labels: Tensor

    def __init__(self, momentum: Fraction = 0.999, fairness_weight: NonNegative = 0.001, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum
        self.fairness_weight = fairness_weight
        self.register_buffer("confidence", torch.tensor(1 / self.info.num_classes))
        self.register_buffer("mean_probs", self.info.uniform)
        self.register_buffer("mean_labels", self.info.uniform)

    def compute_targets(self, step: StepContext, probs: Tensor) -> tuple[Tensor, Tensor]:
        global_probs = gather(probs)
        rate = step.rate(self.momentum)
        self.confidence.lerp_(global_probs.amax(1).mean(), rate)
        self.mean_probs.lerp_(global_probs.mean(0), rate)
        self.mean_labels.lerp_(to_hard_labels(global_probs).mean(0), rate)
        thresholds = self.confidence * self.mean_probs / self.mean_probs.amax()
        return to_hard_labels(probs), confident(probs, thresholds[probs.argmax(1)])

    def loss(self, step: StepContext) -> Losses:
        losses = super().loss(step)
        strong_probs = step.compute_logits()[1][0].softmax(1)
        mask = step.mask[:, None]
        running_ratio = _normalize_ratio(self.mean_probs, self.mean_labels)
        batch_ratio = _normalize_ratio((mask * strong_probs).sum(0), (mask * to_hard_labels(strong_probs)).sum(0))
        fairness = (running_ratio * (batch_ratio + EPSILON).log()).sum() * (mask.sum() > 0)
        return losses._replace(other={"fairness": self.fairness_weight * fairness})


def _normalize_ratio(probs: Tensor, label_counts: Tensor) -> Tensor:
    """Return norm(probs / label_counts) `[K]`, with 0 for a class whose count is 0."""
    return normalize(probs * torch.where(label_counts > EPSILON, 1 / label_counts, 0))
