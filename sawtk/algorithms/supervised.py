"""Supervised training on the labeled images only: the baseline for semi-supervised algorithms."""

from sawtk.algorithms.base import Algorithm
from sawtk.balancers import StepContext
from sawtk.losses.terms import Losses
from sawtk.registry import ALGORITHMS
from sawtk.structures import LABELED


@ALGORITHMS.register_module()
class Supervised(Algorithm):
    """L = CE(z_x, y)."""

    capabilities = ()
    base_views = {"labeled": LABELED}

    def loss(self, step: StepContext) -> Losses:
        (features,) = step.compute_features("labeled")
        return Losses(self.compute_labeled_loss(step, self.network.heads["main"](features)))
