"""SimPro (Du et al., 2024)."""

import torch
from torch import Tensor

from sawtk.balancers.base import REMOVES_PRIOR, SETS_MASK, SOFTENS_TARGETS, Balancer, Branch, LoopContext
from sawtk.balancers.step import StepContext
from sawtk.collectives import gather
from sawtk.options import Count, Fraction, NonNegative
from sawtk.registry import BALANCERS
from sawtk.stats import confident, count_labels, normalize, safe_log
from sawtk.structures import DataInfo


@BALANCERS.register_module()
class SimPro(Balancer):
    """Expectation-maximization of the pool's prior π_u and the overall prior φ.

    Soft labels are softmax(z_w + τ log π_u), and both losses shift the logits by τ log φ. The
    labeled loss is scaled so that a labeled image has the same weight as an unlabeled one.

    Args:
        tau: The scale τ. The paper uses 2 for 10 classes, and 1 with a threshold of 0.2 for 100 or more.
        threshold: The confidence threshold, which replaces that of the base algorithm.
        updates: The number of prior updates in the run. Each has a momentum of 0.9.
    """

    claims = (REMOVES_PRIOR, SETS_MASK, SOFTENS_TARGETS)
    needs = ("pool", "mask", "cross-entropy")
    pool_prior: Tensor
    overall_prior: Tensor
    pool_mass: Tensor
    labeled_mass: Tensor

    def __init__(
        self, tau: NonNegative = 2.0, threshold: Fraction = 0.95, updates: Count = 86, *, info: DataInfo
    ) -> None:
        super().__init__(info=info)
        self.tau = tau
        self.threshold = threshold
        self.update_count = updates
        pool_size = max(info.pool_size, 1)  # The compatibility check, which rejects an empty pool, runs after this.
        self.labeled_scale = info.unlabeled_batch / info.labeled_batch * sum(info.labeled_counts) / pool_size
        self.register_buffer("pool_prior", info.uniform)
        self.register_buffer("overall_prior", info.prior)
        self.register_buffer("pool_mass", torch.zeros(info.num_classes))
        self.register_buffer("labeled_mass", torch.zeros(info.num_classes))

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits + self.tau * safe_log(self.pool_prior)

    def select(self, step: StepContext, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return step.probs, confident(step.probs, self.threshold)

    def offset(self, step: StepContext, branch: Branch) -> Tensor:
        return self.tau * safe_log(self.overall_prior)

    def class_weights(self, step: StepContext, branch: Branch) -> float:
        return self.labeled_scale if branch == "labeled" else 1.0

    def observe(self, step: StepContext) -> None:
        self.pool_mass += gather(step.targets * step.mask[:, None]).sum(0)
        self.labeled_mass += count_labels(gather(step.labels), self.info.num_classes)

    def after_step(self, context: LoopContext) -> None:
        if context.is_due(self.update_count):
            self.pool_prior.lerp_(self.pool_mass / (self.pool_mass.sum() + 1), 0.1)
            self.overall_prior.lerp_(normalize(self.labeled_mass + self.pool_mass), 0.1)
            self.pool_mass.zero_()
            self.labeled_mass.zero_()
