"""The exponential moving average of a network's weights."""

import copy
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from sawtk.models.network import Network
from sawtk.options import Fraction

TensorPairs = list[tuple[Tensor, Tensor]]
"""Each pair is (EMA tensor, live tensor)."""


@dataclass
class EMAOptions:
    """The config's `model.ema`."""

    decay: Fraction = 0.999
    warmup: bool = True
    """Cap the decay at (1 + t) / (10 + t), so that the initial weights decay quickly in a short run."""
    buffers: Literal["average", "copy"] = "average"
    """Whether BatchNorm's running statistics are averaged or copied from the live network."""


class EMA(nn.Module):
    """Holds the averaged copy of a network, in eval mode. It shares the parts that the encoder declares constant."""

    updates: Tensor

    def __init__(self, live_network: Network, options: EMAOptions) -> None:
        super().__init__()
        self.options = options
        deepcopy_memo = {id(part): part for part in live_network.encoder.list_constant_parts()}
        self.network = copy.deepcopy(live_network, deepcopy_memo).requires_grad_(False).eval()
        self.register_buffer("updates", torch.tensor(0 if options.warmup else 2**40))

    def train(self, mode: bool = True) -> "EMA":
        return super().train(False)

    def get_tensor_pairs(self, live_network: Network) -> tuple[TensorPairs, TensorPairs]:
        """Return the pairs to average and the pairs to copy. They are invalid after a change of device or dtype."""
        parameters: TensorPairs = list(zip(self.network.parameters(), live_network.parameters(), strict=True))
        buffers = zip(self.network.buffers(), live_network.buffers(), strict=True)
        float_buffers = [pair for pair in buffers if pair[0].is_floating_point()]
        if self.options.buffers == "copy":
            return _drop_shared_tensors(parameters), _drop_shared_tensors(float_buffers)
        return _drop_shared_tensors(parameters + float_buffers), []

    @torch.no_grad()
    def update(self, averaged_pairs: TensorPairs, copied_pairs: TensorPairs) -> None:
        """Update the EMA tensors in place. The arguments are the result of `get_tensor_pairs`."""
        rate = (9 / (10 + self.updates)).clamp(min=1 - self.options.decay)
        self.updates += 1
        ema_tensors, live_tensors = zip(*averaged_pairs, strict=True)
        deltas = torch._foreach_sub(live_tensors, ema_tensors)
        torch._foreach_mul_(deltas, rate)
        torch._foreach_add_(ema_tensors, deltas)
        if copied_pairs:
            ema_tensors, live_tensors = zip(*copied_pairs, strict=True)
            torch._foreach_copy_(ema_tensors, live_tensors)


def _drop_shared_tensors(pairs: TensorPairs) -> TensorPairs:
    return [(ema_tensor, live_tensor) for ema_tensor, live_tensor in pairs if ema_tensor is not live_tensor]
