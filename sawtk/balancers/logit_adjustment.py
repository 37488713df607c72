"""Logit adjustment (Menon et al., 2021), in the loss and after training."""

from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, REMOVES_PRIOR, Balancer, Branch
from sawtk.balancers.step import StepContext
from sawtk.models import Network
from sawtk.options import NonNegative
from sawtk.registry import BALANCERS
from sawtk.structures import DataInfo


class _AdjustmentBase(Balancer):
    needs = ()

    def __init__(self, tau: NonNegative = 1.0, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.tau = tau


@BALANCERS.register_module()
class LogitAdjustment(_AdjustmentBase):
    """Trains with CE(z_x + τ log π, y), so that the raw logits and the pseudo-labels are balanced."""

    claims = (REMOVES_PRIOR,)

    def offset(self, step: StepContext, branch: Branch) -> Tensor | float:
        return self.tau * self.log_prior if branch == "labeled" else 0.0


@BALANCERS.register_module()
class PostHocAdjustment(_AdjustmentBase):
    """Predicts with z - τ log π. Training is unchanged."""

    claims = (REMOVES_PRIOR, DECIDES_TEST)

    def test_offset(self, teacher: Network) -> Tensor:
        return -self.tau * self.log_prior
