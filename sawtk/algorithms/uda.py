"""Unsupervised Data Augmentation (Xie et al., 2020), without its optional signal annealing."""

from typing import Any

from torch import Tensor

from sawtk.algorithms.fixmatch import FixMatch
from sawtk.balancers import StepContext
from sawtk.balancers.base import SOFTENS_TARGETS
from sawtk.options import Fraction, Positive
from sawtk.registry import ALGORITHMS
from sawtk.stats import confident, sharpen


@ALGORITHMS.register_module()
class UDA(FixMatch):
    """FixMatch with the soft target softmax(z_w / temperature). The mask is computed from the unsharpened p."""

    claims = (SOFTENS_TARGETS,)

    def __init__(self, threshold: Fraction = 0.8, temperature: Positive = 0.4, **options: Any) -> None:
        super().__init__(threshold=threshold, **options)
        self.temperature = temperature

    def compute_targets(self, step: StepContext, probs: Tensor) -> tuple[Tensor, Tensor]:
        return sharpen(probs, self.temperature), confident(probs, self.threshold)
