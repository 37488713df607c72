"""Logit adjustment of both losses, with the pool's prior estimated during training."""

from torch import Tensor

from sawtk.balancers.base import REMOVES_PRIOR, Balancer, Branch
from sawtk.balancers.step import StepContext
from sawtk.options import NonNegative
from sawtk.registry import BALANCERS
from sawtk.stats import safe_log
from sawtk.structures import DataInfo


@BALANCERS.register_module()
class PoolPrior(Balancer):
    """Keeps the raw logits balanced, for any class prior Q of the pool.

    The labeled logits are shifted by τ log π and the strong view's by τ log Q. Pseudo-labels come
    from z_w + guess · log Q, and Q is the running mean of those that pass the mask.

    Args:
        tau: The scale τ of the logit adjustment in both losses.
        guess: The scale of the logit adjustment of the pseudo-labels.
    """

    claims = (REMOVES_PRIOR,)
    needs = ("pool", "cross-entropy")
    pool_prior: Tensor

    def __init__(self, tau: NonNegative = 1.0, guess: NonNegative = 0.25, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.tau = tau
        self.pseudo_label_tau = guess
        self.register_buffer("pool_prior", info.uniform)

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits + self.pseudo_label_tau * safe_log(self.pool_prior)

    def offset(self, step: StepContext, branch: Branch) -> Tensor:
        return self.tau * (self.log_prior if branch == "labeled" else safe_log(self.pool_prior))

    def observe(self, step: StepContext) -> None:
        self.pool_prior.lerp_(step.estimate_pseudo_label_prior(), step.rate(0.999))
