"""Pseudo-Label (Lee, 2013), with a confidence threshold."""

from typing import Any

from sawtk.algorithms.base import Algorithm
from sawtk.balancers import StepContext
from sawtk.losses.terms import Losses
from sawtk.options import Fraction, NonNegative
from sawtk.registry import ALGORITHMS
from sawtk.stats import compute_ramp, confident, to_hard_labels
from sawtk.structures import LABELED, WEAK


@ALGORITHMS.register_module()
class PseudoLabel(Algorithm):
    """L = CE(z_x, y) + λ · ramp · mean[1[max p ≥ τ] · CE(z_w, argmax p)], with p = softmax(z_w)."""

    capabilities = ("pool", "mask", "cross-entropy")
    base_views = {"labeled": LABELED, "weak": WEAK}

    def __init__(
        self,
        threshold: Fraction = 0.95,
        unlabeled_weight: NonNegative = 1.0,
        ramp_until: Fraction = 0.4,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.threshold = threshold
        self.unlabeled_weight = unlabeled_weight
        self.ramp_until = ramp_until

    def loss(self, step: StepContext) -> Losses:
        head = self.network.heads["main"]
        labeled_features, weak_features = step.compute_features("labeled", "weak")
        probs = self.predict_weak_probs(step, weak_features)
        targets, mask = self.select_targets(step, to_hard_labels(probs), confident(probs, self.threshold))
        unlabeled_loss = self.compute_branch_loss(step, "unlabeled", head(weak_features), targets, mask)
        ramped_weight = self.unlabeled_weight * compute_ramp(step.progress, self.ramp_until)
        return Losses(self.compute_labeled_loss(step, head(labeled_features)), ramped_weight * unlabeled_loss)
