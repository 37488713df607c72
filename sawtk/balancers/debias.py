"""Debiased pseudo-labeling, DebiasPL (Wang et al., 2022)."""

from torch import Tensor

from sawtk.balancers.base import Balancer, Branch
from sawtk.balancers.step import StepContext
from sawtk.collectives import gather
from sawtk.options import Fraction, NonNegative
from sawtk.registry import BALANCERS
from sawtk.stats import safe_log
from sawtk.structures import DataInfo


@BALANCERS.register_module()
class DebiasPL(Balancer):
    """Labels come from z_w - λ log p̂ and train z_s + λ log p̂, with p̂ the running mean of the raw p."""

    needs = ("pool", "cross-entropy")
    mean_probs: Tensor

    def __init__(self, strength: NonNegative = 0.4, momentum: Fraction = 0.999, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.strength = strength
        self.momentum = momentum
        self.register_buffer("mean_probs", info.uniform)

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits - self.offset(step, "unlabeled")

    def offset(self, step: StepContext, branch: Branch) -> Tensor | float:
        return self.strength * safe_log(self.mean_probs) if branch == "unlabeled" else 0.0

    def observe(self, step: StepContext) -> None:
        self.mean_probs.lerp_(gather(step.raw_probs).mean(0), step.rate(self.momentum))
