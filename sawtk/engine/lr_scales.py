"""The learning rate of each backbone parameter, relative to the rate of the heads."""

from torch import Tensor, nn

from sawtk.adapters import Adapter
from sawtk.backbones import is_transformer
from sawtk.backbones.depth import group_tensors_by_depth
from sawtk.config.schema import OptimOptions

# The values of `backbone_lr_scale="auto"` for full tuning. They assume AdamW with a rate of 1e-3 for the heads.
TRANSFORMER_LR_SCALE = 0.02
CONVOLUTIONAL_LR_SCALE = 0.3


def compute_lr_scales(backbone: nn.Module, options: OptimOptions, adapter: Adapter | None) -> dict[Tensor, float]:
    """Return each parameter's scale: `backbone_lr_scale`, times `layer_decay` once for each block that follows it."""
    scale = options.backbone_lr_scale
    if scale == "auto":
        scale = _select_lr_scale(backbone, adapter)
    scales: dict[Tensor, float] = dict.fromkeys(backbone.parameters(), scale)
    if options.layer_decay != 1:
        for distance, group in enumerate(reversed(group_tensors_by_depth(backbone))):
            scales |= {tensor: scale * options.layer_decay**distance for tensor in group.values() if tensor in scales}
    return scales


def _select_lr_scale(backbone: nn.Module, adapter: Adapter | None) -> float:
    if adapter is not None and adapter.lr_scale is not None:
        return adapter.lr_scale
    return TRANSFORMER_LR_SCALE if is_transformer(backbone) else CONVOLUTIONAL_LR_SCALE
