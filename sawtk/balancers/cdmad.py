"""Class-Distribution-Mismatch-Aware Debiasing, CDMAD (Lee and Kim, 2024)."""

import torch
from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, REMOVES_PRIOR, SETS_MASK, SOFTENS_TARGETS, Balancer
from sawtk.balancers.step import StepContext
from sawtk.models import Network
from sawtk.models.encoder import use_eval_mode
from sawtk.options import Fraction
from sawtk.registry import BALANCERS
from sawtk.structures import DataInfo


@BALANCERS.register_module()
class CDMAD(Balancer):
    """Subtracts the logits of a blank image, an estimate of the class bias, from pseudo-labels and predictions.

    Targets are soft and unmasked throughout. The correction begins at the fraction `start` of the run.
    """

    claims = (DECIDES_TEST, REMOVES_PRIOR, SETS_MASK, SOFTENS_TARGETS)
    needs = ("pool", "pixels")

    def __init__(self, start: Fraction = 0.2, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.start = start

    def compute_bias(self, network: Network) -> Tensor:
        """Return the eval-mode logits `[K]` of the image that is all ones after normalization."""
        encoder = network.encoder
        with use_eval_mode(network):
            return network((encoder.mean + encoder.std).expand(1, encoder.image_size, encoder.image_size, 3))[0]

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits - (step.progress >= self.start) * self.compute_bias(step.network)

    def select(self, step: StepContext, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return step.probs, torch.ones_like(mask)

    def test_offset(self, teacher: Network) -> Tensor:
        return -self.compute_bias(teacher)
