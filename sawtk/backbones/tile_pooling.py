"""An Ensemble that maps all tiles of one large image to one row of features."""

from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from sawtk.backbones.ensemble import Ensemble, MemberView
from sawtk.registry import BACKBONES

PoolingMode = Literal["max", "attention"]
ATTENTION_RANK = 8
"""The number of directions that attention reads. It does not depend on the classes, so the state has one shape."""


class TilePooling(nn.Module):
    """Maps the features `[T, D]` of a bag, the tiles of one image, to `[1, 2D]`.

    The first half is their mean, which describes the whole image and depends on no label. The second half is each
    feature's maximum, or the mean with the weights softmax(‖projection · (features - center)‖) over the tiles.
    `fit_attention` sets `center` and `projection`.
    """

    center: Tensor
    projection: Tensor

    def __init__(self, mode: PoolingMode, feature_count: int) -> None:
        super().__init__()
        self.mode = mode
        self.register_buffer("center", torch.zeros(feature_count))
        self.register_buffer("projection", torch.zeros(ATTENTION_RANK, feature_count))

    def compute_attention_logits(self, features: Tensor) -> Tensor:
        """Return `[T]`."""
        return ((features - self.center) @ self.projection.T).square().sum(1).sqrt()

    def forward(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):  # The tiles differ by less than bfloat16 resolves.
            if self.mode == "max":
                pooled = features.amax(0, keepdim=True)
            else:
                pooled = self.compute_attention_logits(features).softmax(0)[None] @ features
        return normalize(torch.cat([features.mean(0, keepdim=True), pooled], 1))

    def pool_each_tile(self, features: Tensor) -> Tensor:
        """Return `[T, 2D]`: the bag's features, if pooling selected only that tile and the mean stayed the same."""
        return normalize(torch.cat([features.mean(0).expand_as(features), features], 1))


@BACKBONES.register_module()
class PooledEnsemble(Ensemble):
    """Maps the tiles `[T, 3, H, W]` of one image to features `[1, D]`. It must be frozen, with cached features.

    Args:
        members: As in `Ensemble`.
        tiling: A `BagTiling`, as a dict: how an image is cut into tiles.
        pooling: See `TilePooling`.
    """

    def __init__(self, members: list, tiling: dict, pooling: PoolingMode = "max", *, image_size: int) -> None:
        super().__init__(members, image_size=image_size)
        self.tiling: dict[str, Any] = tiling
        self.tile_block_sizes = self.block_sizes
        self.block_sizes = 2 * self.tile_block_sizes
        self.pooling = TilePooling(pooling, sum(self.tile_block_sizes))

    def forward(self, images: Tensor, part: tuple[int, MemberView] | None = None, pool: bool = True) -> Tensor:
        """With `part`, or without `pool`, return a row per tile, as `Ensemble` does."""
        features = super().forward(images, part)
        return self.pooling(normalize(features)) if pool and part is None else features


def is_pooled(backbone_config: dict[str, Any]) -> bool:
    """Return whether a model with this backbone takes all tiles of an image at once."""
    return backbone_config["type"] == PooledEnsemble.__name__
