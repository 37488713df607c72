"""Align and Distill Everything aLL at Once, ADELLO (Sanchez Aimar et al., 2024)."""

from torch import Tensor

from sawtk.balancers.base import REMOVES_PRIOR, Balancer, Branch
from sawtk.balancers.step import StepContext
from sawtk.collectives import gather
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import Fraction, Positive
from sawtk.registry import BALANCERS
from sawtk.stats import normalize, safe_log, sharpen
from sawtk.structures import STRONG, DataInfo, View


@BALANCERS.register_module()
class ADELLO(Balancer):
    """Trains the model towards the pool's estimated prior Q, and flattens that prior over the run.

    The target prior is Q_a = norm(Q^a), a = 1 - 0.9 progress². Labeled logits are shifted by
    log π - log Q_a and strong ones by log Q - log Q_a. The model is balanced only near the end.

    Args:
        start: The fraction of the run after which the complementary loss trains masked images towards their p.
        temperature: The temperature of the complementary loss.
        momentum: The momentum of the running estimate of Q.
    """

    claims = (REMOVES_PRIOR,)
    needs = ("pool", "mask", "cross-entropy")
    pool_prior: Tensor

    def __init__(
        self, start: Fraction = 0.19, temperature: Positive = 1.0, momentum: Fraction = 0.999, *, info: DataInfo
    ) -> None:
        super().__init__(info=info)
        self.start = start
        self.temperature = temperature
        self.momentum = momentum
        self.register_buffer("pool_prior", info.uniform)

    def views(self) -> dict[str, View]:
        return {"strong": STRONG}

    def offset(self, step: StepContext, branch: Branch) -> Tensor:
        log_pool_prior = safe_log(self.pool_prior)
        log_target_prior = ((1 - 0.9 * step.progress**2) * log_pool_prior).log_softmax(0)
        return (self.log_prior if branch == "labeled" else log_pool_prior) - log_target_prior

    def extra_loss(self, step: StepContext) -> Tensor:
        logits = (step.compute_logits()[1] + self.offset(step, "unlabeled")) / self.temperature
        loss = soft_target_loss(logits, sharpen(step.probs, self.temperature), 1 - step.mask)
        return (step.progress >= self.start) * loss

    def observe(self, step: StepContext) -> None:
        soft_counts = gather(step.raw_probs * (step.indices < self.info.unlabeled_count)[:, None]).sum(0)
        self.pool_prior.lerp_(normalize(soft_counts), step.rate(self.momentum) * (soft_counts.sum() > 0))
