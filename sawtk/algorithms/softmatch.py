"""SoftMatch (Chen et al., 2023)."""

from typing import Any

import torch
from torch import Tensor

from sawtk.algorithms.fixmatch import FixMatch
from sawtk.balancers import StepContext
from sawtk.balancers.base import SETS_MASK
from sawtk.collectives import gather
from sawtk.options import Fraction, Positive
from sawtk.registry import ALGORITHMS
from sawtk.stats import EPSILON, normalize, to_hard_labels


@ALGORITHMS.register_module()
class SoftMatch(FixMatch):
    """FixMatch with the soft mask exp(-min(c - u, 0)² / (2 v / sigmas²)).

    c is the confidence after alignment to uniform, and u and v are its running mean and variance.
    The label comes from the unaligned probabilities.
    """

    claims = (SETS_MASK,)
    fixed_options = ("threshold",)
    mean_probs: Tensor
    mean: Tensor
    variance: Tensor

    def __init__(self, momentum: Fraction = 0.999, sigmas: Positive = 2.0, **options: Any) -> None:
        super().__init__(**options)
        self.momentum = momentum
        self.sigmas = sigmas
        self.register_buffer("mean_probs", self.info.uniform)
        self.register_buffer("mean", torch.tensor(1 / self.info.num_classes))
        self.register_buffer("variance", torch.tensor(1.0))

    def compute_targets(self, step: StepContext, probs: Tensor) -> tuple[Tensor, Tensor]:
        rate = step.rate(self.momentum)
        self.mean_probs.lerp_(gather(probs).mean(0), rate)
        confidence = normalize(probs / self.mean_probs.clamp(min=EPSILON)).amax(1)
        global_confidence = gather(confidence)
        self.mean.lerp_(global_confidence.mean(), rate)
        self.variance.lerp_(global_confidence.var(correction=min(len(global_confidence) - 1, 1)), rate)
        deviation = (confidence - self.mean).clamp(max=0)
        mask = torch.exp(-(deviation**2) * self.sigmas**2 / (2 * self.variance + EPSILON))
        return to_hard_labels(probs), mask
