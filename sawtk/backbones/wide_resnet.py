"""WRN-28-k for small images (Zagoruyko and Komodakis, 2016), as timm models `wrn_28_<k>`."""

from typing import Any

from timm.models import build_model_with_cfg, generate_default_cfgs, register_model
from torch import Tensor, nn

_STAGE_BLOCKS = ("0|1|2|3", "4|5|6|7", "8|9|10|11")


def _create_activation(channel_count: int) -> nn.Module:
    return nn.Sequential(nn.BatchNorm2d(channel_count), nn.LeakyReLU(0.1, inplace=True))


class Block(nn.Module):
    """A pre-activation residual block. The network's first block applies the activation to its shortcut too."""

    def __init__(self, in_channels: int, out_channels: int, stride: int, activates_shortcut: bool) -> None:
        super().__init__()
        self.activates_shortcut = activates_shortcut
        self.activation = _create_activation(in_channels)
        self.residual = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False),
            _create_activation(out_channels),
            nn.Conv2d(out_channels, out_channels, 3, 1, 1, bias=False),
        )
        changes_shape = in_channels != out_channels or stride != 1
        self.shortcut = nn.Conv2d(in_channels, out_channels, 1, stride, bias=False) if changes_shape else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        activated_input = self.activation(x)
        return self.residual(activated_input) + self.shortcut(activated_input if self.activates_shortcut else x)


class WideResNet(nn.Module):
    """Three groups of four blocks, of widths 16, 32 and 64 times `widen_factor`."""

    def __init__(self, widen_factor: int, num_classes: int = 10, in_chans: int = 3, drop_rate: float = 0.0) -> None:
        super().__init__()
        self.stem = nn.Conv2d(in_chans, 16, 3, 1, 1, bias=False)
        widths = [16] + [width * widen_factor for width in (16, 32, 64) for _ in range(4)]
        blocks = (Block(widths[i], widths[i + 1], 2 if i in (4, 8) else 1, i == 0) for i in range(12))
        self.blocks = nn.Sequential(*blocks, _create_activation(widths[-1]))
        self.num_classes = num_classes
        self.num_features = widths[-1]
        self.dropout = nn.Dropout(drop_rate)
        self.fc = nn.Linear(widths[-1], num_classes) if num_classes else nn.Identity()
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out")

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        """Return timm's patterns that group the parameters by block or, with `coarse`, by stage."""
        stage_patterns = [(rf"^blocks\.(?:{indices})\.", (stage,)) for stage, indices in enumerate(_STAGE_BLOCKS)]
        return {"stem": r"^stem", "blocks": stage_patterns if coarse else r"^blocks\.(\d+)"}

    def forward(self, x: Tensor) -> Tensor:
        return self.fc(self.dropout(self.blocks(self.stem(x)).mean((2, 3))))


WIDEN_FACTORS = (1, 2, 4, 8, 10)
_PRETRAINED_CFG = {"input_size": (3, 32, 32), "num_classes": 10, "first_conv": "stem", "classifier": "fc"}
default_cfgs = generate_default_cfgs(
    {f"wrn_28_{widen_factor}.untrained": _PRETRAINED_CFG for widen_factor in WIDEN_FACTORS}
)


def _register_variant(widen_factor: int) -> None:
    def create_model(pretrained: bool = False, **options: Any) -> nn.Module:
        return build_model_with_cfg(WideResNet, create_model.__name__, pretrained, widen_factor=widen_factor, **options)

    create_model.__name__ = f"wrn_28_{widen_factor}"
    register_model(create_model)


for _widen_factor in WIDEN_FACTORS:
    _register_variant(_widen_factor)
