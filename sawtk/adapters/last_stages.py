"""Partial tuning: only the end of the backbone is trained."""

from torch import Tensor, nn

from sawtk.adapters.base import Adapter
from sawtk.backbones import is_transformer
from sawtk.backbones.depth import group_tensors_by_depth
from sawtk.errors import SawtkError
from sawtk.options import Count
from sawtk.registry import ADAPTERS


@ADAPTERS.register_module()
class LastStages(Adapter):
    """Trains the last stages of a convolutional network or the last blocks of a transformer, and all later layers.

    Args:
        count: The number of trained stages or blocks.
        update_statistics: Whether BatchNorm layers in the trained part run in train mode. The others never do.
    """

    def __init__(self, count: Count = 2, update_statistics: bool = True) -> None:
        self.count = count
        self.update_statistics = update_statistics

    def attach(self, backbone: nn.Module) -> None:
        for tensor in self._find_constant_tensors(backbone).values():
            tensor.requires_grad_(False)

    def list_constant_norms(self, backbone: nn.Module) -> list[str]:
        norm_names = super().list_constant_norms(backbone)
        if not self.update_statistics:
            return norm_names
        constant_tensors = self._find_constant_tensors(backbone)
        return [name for name in norm_names if f"{name}.running_var" in constant_tensors]

    def _find_constant_tensors(self, backbone: nn.Module) -> dict[str, Tensor]:
        has_attention = is_transformer(backbone)
        groups = group_tensors_by_depth(backbone, coarse=not has_attention)
        if self.count > len(groups):
            raise SawtkError(
                f"LastStages.count is {self.count}, expected at most {len(groups)}, the number of the backbone's "
                f"{'blocks' if has_attention else 'stages'} including its stem. Lower it, or remove model.adapter."
            )
        return {name: tensor for group in groups[: -self.count] for name, tensor in group.items()}
