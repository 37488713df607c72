"""Registered architectures: normalized images `[N, 3, H, W]` to features `[N, D]`."""

from sawtk.backbones import ensemble, precomputed, quicknet, tile_pooling, timm_backbone, wide_resnet
from sawtk.backbones.attention import is_transformer
