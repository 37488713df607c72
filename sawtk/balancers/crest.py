"""Class-Rebalancing Self-Training, CReST and CReST+ (Wei et al., 2021)."""

import torch
from torch import Tensor

from sawtk.balancers.alignment import Alignment
from sawtk.balancers.base import HAS_STAGES, Balancer, LoopContext, Stage
from sawtk.balancers.step import StepContext
from sawtk.options import Count, Fraction, NonNegative
from sawtk.registry import BALANCERS
from sawtk.stats import count_labels, rank_within_class, safe_log
from sawtk.structures import DataInfo, Predictions


def select_promoted_labels(predictions: Predictions, counts: Tensor, power: float) -> Tensor:
    """Return the predicted label of each promoted image, and -1 for the remaining images.

    Of the images predicted as the class of rank r in `counts` `[K]`, the most confident fraction
    (n_(K+1-r) / n_1)^power is promoted.
    """
    sorted_counts, order = counts.sort(descending=True, stable=True)
    fractions = torch.empty_like(counts).scatter_(0, order, (sorted_counts.flip(0) / sorted_counts[0]) ** power)
    labels = predictions.labels
    quotas = (fractions * count_labels(labels, len(counts))).round()
    return torch.where(rank_within_class(*predictions, len(counts)) < quotas[labels], labels, -1)


@BALANCERS.register_module()
class CReST(Balancer):
    """Trains several generations, each from a new initialization.

    Each generation adds the previous one's most confident pseudo-labels, mostly of rare classes, to the labeled
    images. The method assumes that the pool has the labeled prior.

    Args:
        generations: The number of generations. They have equal lengths.
        power: The exponent of the promoted fractions. Lower values promote more images of the frequent classes.
        align: Enable CReST+, which aligns the pseudo-labels to π^s.
        final_power: The value of s in the last generation. It falls linearly from 1.
    """

    claims = (HAS_STAGES,)
    picks: Tensor
    """`[M]`: the promoted label of each pool image, or -1."""
    exponent: Tensor
    """The current value of s."""

    def __init__(
        self,
        generations: Count = 6,
        power: NonNegative = 1 / 3,
        align: bool = False,
        final_power: Fraction = 0.5,
        *,
        info: DataInfo,
    ) -> None:
        super().__init__(info=info)
        self.power = power
        self.final_power = final_power
        self.stages = tuple(Stage(f"generation {index + 1}", restart=True) for index in range(generations))
        self.alignment = Alignment(info.num_classes) if align else None
        self.register_buffer("picks", torch.full((info.pool_size,), -1))
        self.register_buffer("exponent", torch.tensor(1.0))

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        if self.alignment is None:
            return logits
        return safe_log(self.alignment(logits.softmax(1), (self.exponent * self.log_prior).softmax(0)))

    def before_stage(self, context: LoopContext) -> None:
        unlabeled_count = self.info.unlabeled_count
        predictions = Predictions(*(column[:unlabeled_count] for column in context.predict_pool()))
        self.picks[:unlabeled_count] = select_promoted_labels(predictions, self.counts, self.power)
        generation_progress = self.stages.index(self.stage) / (len(self.stages) - 1)
        self.exponent.fill_(1 + generation_progress * (self.final_power - 1))
        if self.alignment is not None:
            self.alignment.recent.zero_()

    def promoted(self) -> Tensor:
        return self.picks
