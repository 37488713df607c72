"""The backbone of a run whose inputs are features from a model outside sawtk."""

import torch
from torch import Tensor, nn

from sawtk.errors import SawtkError
from sawtk.options import Count
from sawtk.registry import BACKBONES


@BACKBONES.register_module()
class Precomputed(nn.Module):
    """Scales features `[N, D]` to unit L2 norm, like those of a frozen backbone. It has no weights.

    Args:
        num_features: D. A run takes it from its `FeatureFiles`.
    """

    def __init__(self, num_features: Count | None = None) -> None:
        super().__init__()
        if num_features is None:
            raise SawtkError(
                "The backbone Precomputed cannot take images. Use it alone, with data.type='FeatureFiles'."
            )
        self.num_features = num_features

    def forward(self, features: Tensor) -> Tensor:
        # After this division, the squares in the norm neither overflow nor underflow.
        max_magnitudes = features.abs().amax(1, keepdim=True)
        scaled_features = features / torch.where(max_magnitudes > 0, max_magnitudes, 1)
        return nn.functional.normalize(scaled_features.float())
