"""Adaptive thresholding, Adsh (Guo and Li, 2022)."""

import torch
from torch import Tensor

from sawtk.balancers.base import SETS_MASK, Balancer, LoopContext
from sawtk.balancers.step import StepContext
from sawtk.options import Fraction
from sawtk.registry import BALANCERS
from sawtk.stats import confident, count_labels, rank_within_class
from sawtk.structures import DataInfo


@BALANCERS.register_module()
class Adsh(Balancer):
    """Sets a confidence threshold per class after each epoch.

    Each class's threshold passes the same fraction of its pseudo-labels as `threshold` passes of the class with the
    most labeled images.
    """

    claims = (SETS_MASK,)
    needs = ("pool", "mask")
    thresholds: Tensor

    def __init__(self, threshold: Fraction = 0.95, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.threshold = threshold
        self.register_buffer("thresholds", torch.full((info.num_classes,), float(threshold)))

    def select(self, step: StepContext, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return targets, confident(step.probs, self.thresholds[step.probs.argmax(1)])

    def after_epoch(self, context: LoopContext) -> None:
        labels, confidence = context.predict_pool()
        majority_confidence = confidence[labels == self.counts.argmax()]
        if not (majority_confidence >= self.threshold).any():
            return
        pass_fraction = (majority_confidence >= self.threshold).double().mean()
        pass_counts = (pass_fraction * count_labels(labels, len(self.counts)).double() + 1e-6).floor().clamp(min=1)
        is_at_threshold = rank_within_class(labels, confidence, len(self.counts)) == pass_counts[labels] - 1
        self.thresholds[labels[is_at_threshold]] = confidence[is_at_threshold]
