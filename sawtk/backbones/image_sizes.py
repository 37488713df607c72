"""Detects image sizes of which a backbone's patch convolutions would discard a remainder, and finds valid sizes."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from timm.layers import to_2tuple
from torch import Tensor, nn

from sawtk.backbones.architecture import resolve_backbone_config
from sawtk.errors import SawtkError
from sawtk.registry import BACKBONES

# The patch sizes and total strides of published models have multiples in this list.
_CANDIDATE_SIZES = [size for size in range(8, 513) if size % 14 == 0 or size % 16 == 0]


@dataclass
class Remainders:
    """The patch convolutions whose input is not a whole number of patches."""

    in_stem: bool = False
    """The last rows and columns of the image are never read."""
    in_any_layer: bool = False
    """Includes later downsampling, as in ConvNeXt, where only neighboring positions retain the discarded content."""


@contextlib.contextmanager
def record_remainders(backbone: nn.Module) -> Iterator[Remainders]:
    """Record the remainders of the forward passes within the context."""
    remainders = Remainders()

    def check_convolution(name: str, layer: nn.Conv2d, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        # The output's size accounts for padding that a subclass adds in `forward`.
        read_size = (output.shape[-1] - 1) * layer.stride[-1] + layer.kernel_size[-1] - int(layer.padding[-1])
        if read_size < inputs[0].shape[-1]:
            remainders.in_any_layer = True
            remainders.in_stem |= layer.in_channels == 3 or name in ("patch_embed.proj", "patch_embed1.proj")

    def check_unfold(layer: Any, inputs: tuple[Tensor, ...]) -> None:
        if inputs[0].shape[-1] % to_2tuple(layer.stride)[-1]:
            remainders.in_stem = True
            remainders.in_any_layer = True

    with contextlib.ExitStack() as stack:
        for name, layer in backbone.named_modules():
            if isinstance(layer, nn.Conv2d) and (
                layer.stride[-1] >= 4 or layer.kernel_size[-1] == layer.stride[-1] > 1
            ):
                stack.enter_context(layer.register_forward_hook(functools.partial(check_convolution, name)))
            elif isinstance(layer, nn.Unfold) and layer.kernel_size == layer.stride and not layer.padding:
                stack.enter_context(layer.register_forward_pre_hook(check_unfold))
        yield remainders


def round_image_size(backbones: Sequence[dict[str, Any]], image_size: int) -> int:
    """Return the nearest size without a remainder in any backbone, or `image_size` if there is none."""
    configs = [resolve_backbone_config(backbone) for backbone in backbones]
    candidates = [size for size in _CANDIDATE_SIZES if size >= 0.75 * image_size and size != image_size]
    for size in (image_size, *sorted(candidates, key=lambda size: (abs(size - image_size), -size))):
        if all(_probe_backbone(config, size) == Remainders() for config in configs):
            return size
    return image_size


def check_image_size(backbones: Sequence[dict[str, Any]], image_size: int) -> None:
    """Raise `SawtkError` if any of `backbones` crops or fails on images of `image_size`."""
    configs = [resolve_backbone_config(backbone) for backbone in backbones]
    for backbone, config in zip(backbones, configs, strict=True):
        remainders = _probe_backbone(config, image_size)
        if remainders is None or remainders.in_stem:
            valid_sizes = _list_valid_sizes(configs, image_size)
            if remainders is None and not valid_sizes:
                continue  # The size is not the cause. Building the backbone reports the actual error.
            problem = "would crop the right and bottom edges of" if remainders else "cannot take"
            remedy = f"Use an image size of {' or '.join(map(str, valid_sizes))}."
            raise SawtkError(
                f"The backbone {backbone.get('name', backbone['type'])} {problem} {image_size} px images. "
                + (remedy if valid_sizes else "Use a multiple of its patch size.")
            )


def _list_valid_sizes(configs: Sequence[dict[str, Any]], image_size: int) -> list[int]:
    """Return the nearest smaller and larger candidate that all backbones read completely."""

    def find_first_valid_size(sizes: Iterable[int]) -> int | None:
        for size in sizes:
            if all(
                remainders and not remainders.in_stem
                for remainders in (_probe_backbone(config, size) for config in configs)
            ):
                return size
        return None

    smaller_size = find_first_valid_size(size for size in reversed(_CANDIDATE_SIZES) if size < image_size)
    larger_size = find_first_valid_size(size for size in _CANDIDATE_SIZES if size > image_size)
    return [size for size in (smaller_size, larger_size) if size]


def _probe_backbone(config: dict[str, Any], image_size: int, device: str = "meta") -> Remainders | None:
    """Build the backbone and run it on one image. Return None if either fails."""
    try:
        with torch.device(device), torch.no_grad():
            backbone = BACKBONES.build(config, image_size=image_size).eval()
            with record_remainders(backbone) as remainders:
                backbone(torch.zeros(1, 3, image_size, image_size))
    except Exception as error:  # Models reject a size with assertions and with errors of any type.
        needs_values = device == "meta" and "meta" in str(error).lower()
        return _probe_backbone(config, image_size, "cpu") if needs_values else None
    return remainders
