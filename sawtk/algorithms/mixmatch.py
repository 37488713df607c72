"""MixMatch (Berthelot et al., 2019)."""

from typing import Any

import torch

from sawtk.algorithms.base import Algorithm
from sawtk.algorithms.mixup import apply_mixup
from sawtk.balancers import StepContext
from sawtk.losses.terms import Losses
from sawtk.options import Fraction, NonNegative, Positive
from sawtk.registry import ALGORITHMS
from sawtk.stats import compute_ramp, safe_log, sharpen
from sawtk.structures import LABELED, WEAK


@ALGORITHMS.register_module()
class MixMatch(Algorithm):
    """L = CE(mixed labeled) + λ · ramp · mean[(softmax(z) - mixed q)²], q = sharpen(mean p of two weak views)."""

    capabilities = ("pool",)
    base_views = {"labeled": LABELED, "weak": WEAK, "weak2": WEAK}

    def __init__(
        self,
        temperature: Positive = 0.5,
        alpha: Positive = 0.5,
        unlabeled_weight: NonNegative = 100.0,
        ramp_until: Fraction = 0.4,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.temperature = temperature
        self.alpha = alpha
        self.unlabeled_weight = unlabeled_weight
        self.ramp_until = ramp_until

    def loss(self, step: StepContext) -> Losses:
        head = self.network.heads["main"]
        labeled_count = len(step.labels)
        labeled, weak, weak2 = (step.batch[name] for name in ("labeled", "weak", "weak2"))
        with torch.no_grad():
            features = torch.stack(step.encode_inputs(weak, weak2))
            probs = self.predict_weak_probs(step, features[0], safe_log(head(features).softmax(-1).mean(0)))
        pseudo_labels, _ = self.select_targets(step, sharpen(probs, self.temperature))

        inputs, targets = apply_mixup(
            [labeled, weak, weak2], [self.get_labeled_targets(step), pseudo_labels, pseudo_labels], self.alpha
        )
        logits = self.network(inputs)
        unlabeled_loss = self.compute_branch_loss(
            step, "unlabeled", logits[labeled_count:], targets[labeled_count:], squared=True
        )
        ramped_weight = self.unlabeled_weight * compute_ramp(step.progress, self.ramp_until)
        labeled_loss = self.compute_branch_loss(step, "labeled", logits[:labeled_count], targets[:labeled_count])
        return Losses(labeled_loss, ramped_weight * unlabeled_loss)
