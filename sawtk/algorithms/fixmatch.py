"""FixMatch (Sohn et al., 2020), and the base class of algorithms that change only its targets or mask."""

from typing import Any, Literal

from torch import Tensor

from sawtk.algorithms.base import Algorithm
from sawtk.balancers import StepContext
from sawtk.losses.terms import Losses
from sawtk.options import Count, Fraction, NonNegative
from sawtk.registry import ALGORITHMS
from sawtk.stats import confident, to_hard_labels
from sawtk.structures import LABELED, STRONG, WEAK


@ALGORITHMS.register_module()
class FixMatch(Algorithm):
    """L = CE(z_x, y) + λ · mean[1[max p ≥ τ] · CE(z_s, argmax p)], with p from the weak view.

    Args:
        threshold: The confidence threshold τ.
        unlabeled_weight: The loss weight λ.
        strong_views: The number of strong views per pseudo-label. The SAW authors use two.
        teacher: The network that predicts p: the `live` one in train mode, or the `ema` one in eval mode.
    """

    capabilities = ("pool", "mask", "cross-entropy")

    def __init__(
        self,
        threshold: Fraction = 0.95,
        unlabeled_weight: NonNegative = 1.0,
        strong_views: Count = 1,
        teacher: Literal["live", "ema"] = "live",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.threshold = threshold
        self.unlabeled_weight = unlabeled_weight
        self.teacher = teacher
        self.consistency_views = ("strong", *(f"strong{number}" for number in range(2, strong_views + 1)))
        self.base_views = {"labeled": LABELED, "weak": WEAK, **dict.fromkeys(self.consistency_views, STRONG)}

    def compute_targets(self, step: StepContext, probs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the targets `[U, K]` and the mask `[U]` for the weak view's `probs` `[U, K]`."""
        return to_hard_labels(probs), confident(probs, self.threshold)

    def loss(self, step: StepContext) -> Losses:
        probs = self.predict_weak_probs(step, network=step.teacher if self.teacher == "ema" else None)
        targets, mask = self.select_targets(step, *self.compute_targets(step, probs))
        labeled_logits, strong_logits = step.compute_logits()
        unlabeled_loss = self.compute_branch_loss(step, "unlabeled", strong_logits, targets, mask)
        return Losses(self.compute_labeled_loss(step, labeled_logits), self.unlabeled_weight * unlabeled_loss)
