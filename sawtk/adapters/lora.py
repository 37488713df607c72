"""Low-rank adaptation (Hu et al., 2021)."""

from collections import Counter

from torch import nn

from sawtk.adapters.base import Adapter
from sawtk.adapters.low_rank import add_updates, list_weight_names, merge_updates
from sawtk.backbones.attention import find_transformer_blocks
from sawtk.errors import SawtkError
from sawtk.options import Count, Positive
from sawtk.registry import ADAPTERS

_REMEDY = 'Use model.adapter=dict(type="LastStages").'


@ADAPTERS.register_module()
class LoRA(Adapter):
    """Trains a low-rank update of each linear layer in a transformer's blocks: W + (alpha / rank) B A.

    Args:
        rank: The rank of each update.
        last_blocks: The number of adapted blocks, counted from the output. None selects all.
        alpha: Scales the updates by `alpha / rank`. None gives a scale of 1.
    """

    lr_scale = 0.5

    def __init__(self, rank: Count = 8, last_blocks: Count | None = None, alpha: Positive | None = None) -> None:
        self.rank = rank
        self.last_blocks = last_blocks
        self.scale = (alpha or rank) / rank
        self._layer_names: list[str] = []
        self._fused_bias_names: list[str] = []

    def attach(self, backbone: nn.Module) -> None:
        block_modules = {module for block in self._select_blocks(backbone) for module in block.modules()}
        modules = {name: module for name, module in backbone.named_modules() if module in block_modules}
        layers = {name: module for name, module in modules.items() if list_weight_names(module)}
        if not layers:
            raise SawtkError(
                f"LoRA needs transformer blocks with nn.Linear layers, but the backbone {type(backbone).__name__} "
                f"has {'no such layers in its blocks' if modules else 'no attention modules'}. {_REMEDY}"
            )
        _check_weights(backbone, layers)
        backbone.requires_grad_(False)
        for layer in layers.values():
            add_updates(layer, self.rank, self.scale)
        self._layer_names = list(layers)
        self._fused_bias_names = [
            name for name, module in modules.items() if not getattr(module, "qkv_bias_separate", True)
        ]
        self._set_separate_bias(backbone, True)

    def merge(self, backbone: nn.Module) -> None:
        for name in self._layer_names:
            merge_updates(backbone.get_submodule(name))
        self._set_separate_bias(backbone, False)

    def _select_blocks(self, backbone: nn.Module) -> list[nn.Module]:
        blocks = find_transformer_blocks(backbone)
        if self.last_blocks is None or not blocks:
            return blocks
        if self.last_blocks > len(blocks):
            raise SawtkError(
                f"LoRA.last_blocks is {self.last_blocks}, expected at most {len(blocks)}, the number of the backbone's "
                "blocks. Lower it, or set it to None."
            )
        return blocks[-self.last_blocks :]

    def _set_separate_bias(self, backbone: nn.Module, enabled: bool) -> None:
        """Make timm's EVA, BEiT and Swin V2 call `qkv`, since reading its weight needs a full-size gradient."""
        for name in self._fused_bias_names:
            backbone.get_submodule(name).qkv_bias_separate = enabled  # type: ignore[assignment]


def _check_weights(backbone: nn.Module, layers: dict[str, nn.Module]) -> None:
    """Reject a weight that is computed or tied, since the merged backbone could not store its update."""
    owner_counts = Counter(parameter for module in backbone.modules() for parameter in module.parameters(recurse=False))
    for layer_name, layer in layers.items():
        for weight_name in list_weight_names(layer):
            if owner_counts[getattr(layer, weight_name)] != 1:
                raise SawtkError(
                    f"LoRA cannot update {layer_name}.{weight_name}: it is parametrized or shared with another layer, "
                    f"expected a parameter of that layer only. {_REMEDY}"
                )
