"""Mean Teacher (Tarvainen and Valpola, 2017)."""

from typing import Any

from sawtk.algorithms.base import Algorithm
from sawtk.balancers import StepContext
from sawtk.losses.terms import Losses
from sawtk.options import Fraction, NonNegative
from sawtk.registry import ALGORITHMS
from sawtk.stats import compute_ramp
from sawtk.structures import LABELED, WEAK


@ALGORITHMS.register_module()
class MeanTeacher(Algorithm):
    """L = CE(z_x, y) + λ · ramp · mean[(softmax(z) - q)²], with q the EMA prediction on a second weak view."""

    capabilities = ("pool",)
    base_views = {"labeled": LABELED, "weak": WEAK, "weak2": WEAK}

    def __init__(self, unlabeled_weight: NonNegative = 50.0, ramp_until: Fraction = 0.4, **options: Any) -> None:
        super().__init__(**options)
        self.unlabeled_weight = unlabeled_weight
        self.ramp_until = ramp_until

    def loss(self, step: StepContext) -> Losses:
        targets, _ = self.select_targets(step, self.predict_weak_probs(step, network=step.teacher))
        labeled_logits, student_logits = map(self.network.heads["main"], step.compute_features("labeled", "weak2"))
        unlabeled_loss = self.compute_branch_loss(step, "unlabeled", student_logits, targets, squared=True)
        ramped_weight = self.unlabeled_weight * compute_ramp(step.progress, self.ramp_until)
        return Losses(self.compute_labeled_loss(step, labeled_logits), ramped_weight * unlabeled_loss)
