"""Converts the `backbone` and `weights` arguments of `fit` into backbone configs."""

import functools
from collections.abc import Callable, Sequence
from pathlib import Path

import timm

from sawtk.backbones.image_sizes import check_image_size, round_image_size
from sawtk.backbones.repository import LOCAL_PREFIX, fetch_repository_weights, get_local_directory
from sawtk.errors import SawtkError

DEFAULT_BACKBONES = ("vit_small_patch14_dinov2.lvd142m", "resnet18.a1_in1k", "vit_base_patch14_dinov2.lvd142m")


def build_backbone_configs(
    backbone: str | Path | Sequence[str | Path] | None, weights: str | Path | None
) -> list[dict]:
    """Return a TimmBackbone config per name or file. A file is named after its architecture, as in `resnet18.pth`."""
    names = [str(name) for name in ([backbone] if isinstance(backbone, str | Path) else backbone or DEFAULT_BACKBONES)]
    if weights is not None and (not backbone or len(names) > 1):
        raise SawtkError(
            f"--weights needs exactly one --backbone, but there are {len(names) if backbone else 0}. "
            "Pass the timm name of the weights' architecture."
        )
    configs = []
    for name in dict.fromkeys(names):
        weights_path = weights
        if name.startswith(LOCAL_PREFIX) or (Path(name, "config.json").is_file() and not timm.is_model(name)):
            name = f"{LOCAL_PREFIX}{get_local_directory(name)}"
            weights_path = weights or fetch_repository_weights(name)  # Its digest is in the cache key of a fold.
        elif weights is None and Path(name).is_file():
            weights_path, name = name, Path(name).stem
            if not timm.is_model(name.split(".")[0]):
                raise SawtkError(
                    f"The backbone file {weights_path} is named {name!r}, expected the name of a timm architecture. "
                    "Use --backbone NAME --weights FILE."
                )
        weights_option = (
            {"pretrained": True} if weights_path is None else {"weights": str(Path(weights_path).absolute())}
        )
        configs.append({"type": "TimmBackbone", "name": name, **weights_option})
    return configs


def create_size_rounder(backbones: Sequence[dict], image_size: int | None) -> Callable[[int], int]:
    """Check an explicit `image_size`, and return a function that rounds the default to suit every backbone."""
    if image_size:
        check_image_size(backbones, image_size)
    return functools.partial(round_image_size, backbones)
