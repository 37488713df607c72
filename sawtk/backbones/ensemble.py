"""Several backbones, image sizes and test-time views as one backbone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import torch
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from sawtk.errors import SawtkError
from sawtk.options import ImageSize, NonNegativeInt, check_options, check_value
from sawtk.registry import BACKBONES, resolve_entry

MemberView = Literal["none", "horizontal", "vertical", "rotate90", "rotate180", "grayscale"]
_VIEW_FUNCTIONS: dict[MemberView, Callable[[Tensor], Tensor]] = {
    "none": lambda images: images,
    "horizontal": lambda images: images.flip(3),
    "vertical": lambda images: images.flip(2),
    "rotate90": lambda images: images.transpose(2, 3).flip(2),
    "rotate180": lambda images: images.flip(2, 3),
    "grayscale": lambda images: images.mean(1, keepdim=True).expand_as(images),
}


@dataclass
class MemberOptions:
    """One entry of an Ensemble's `members`."""

    backbone: dict
    image_size: ImageSize | None = None
    """The size to which the member resizes its input. The default is the run's."""
    views: list = field(default_factory=lambda: ["none"])
    """The member averages its features over these views of an image. `horizontal` and `vertical` are flips."""
    stage_count: NonNegativeInt = 4
    """The number of evenly spaced depths whose feature maps are pooled. It needs timm's `forward_intermediates`."""


class Member(nn.Module):
    """Maps pixels `[N, 3, H, W]`, from 0 to 1, to blocks of features, each with unit L2 norm.

    The first block is the backbone's output. Each further block is the spatial mean and standard deviation of one
    stage's feature map. They retain the texture and color that the output discards.
    """

    mean: Tensor
    std: Tensor
    resize_matrix: Tensor | None

    def __init__(self, options: MemberOptions, input_size: int) -> None:
        super().__init__()
        self.image_size = options.image_size or input_size
        self.views: list[MemberView] = list(options.views)
        self.backbone: Any = BACKBONES.build(options.backbone, image_size=self.image_size)
        self.config = asdict(options) | {"backbone": options.backbone | getattr(self.backbone, "resolved_options", {})}
        mean, std = getattr(self.backbone, "normalization", (IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD))
        self.register_buffer("mean", torch.tensor(mean).view(3, 1, 1))
        self.register_buffer("std", torch.tensor(std).view(3, 1, 1))
        resize_matrix = None if self.image_size == input_size else _build_resize_matrix(input_size, self.image_size)
        self.register_buffer("resize_matrix", resize_matrix, persistent=False)
        self.stage_indices, self.block_sizes = self._inspect_backbone(options.stage_count)

    @torch.no_grad()
    def _inspect_backbone(self, stage_count: int) -> tuple[list[int], list[int]]:
        """Return the indices of the pooled stages, and the width of each block."""
        images = torch.zeros(1, 3, self.image_size, self.image_size)
        self.backbone.eval()
        if stage_count and hasattr(self.backbone, "forward_intermediates"):
            features, feature_maps = self.backbone.forward_intermediates(images)
            output = self.backbone.forward_head(features)
            depths = {math.ceil(len(feature_maps) * (stage + 1) / stage_count) for stage in range(stage_count)}
            indices = sorted(depth - 1 for depth in depths)
            widths = [2 * feature_maps[index].shape[1] for index in indices]
        else:
            output, indices, widths = self.backbone(images), [], []
        self.backbone.train()
        if not isinstance(output, Tensor) or output.ndim != 2:
            raise SawtkError(f"The backbone {self.config['backbone']} must return a tensor [N, D]. Pool its output.")
        return indices, [output.shape[1], *widths]

    def embed_view(self, images: Tensor, view: MemberView) -> Tensor:
        """Return the features `[N, D]` of one view of `images`."""
        if self.resize_matrix is not None:
            images = self.resize_matrix @ images @ self.resize_matrix.T
        images = (_VIEW_FUNCTIONS[view](images) - self.mean) / self.std
        if not self.stage_indices:
            return normalize(self.backbone(images).float())
        features, feature_maps = self.backbone.forward_intermediates(images, indices=self.stage_indices, norm=True)
        blocks = [self.backbone.forward_head(features).float(), *map(_pool_feature_map, feature_maps)]
        return torch.cat([normalize(block) for block in blocks], 1)

    def merge_views(self, view_features: Sequence[Tensor]) -> Tensor:
        """Return the mean of the results of `embed_view`, with each block scaled to unit norm again."""
        blocks = torch.stack(list(view_features)).sum(0).split(self.block_sizes, 1)
        return torch.cat([normalize(block) for block in blocks], 1)


@BACKBONES.register_module()
class Ensemble(nn.Module):
    """Concatenates the features of its members, so that one linear head sums their logits.

    Args:
        members: A list of `MemberOptions`, as dicts.
    """

    normalization = ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0))  # Each member applies its own.

    def __init__(self, members: list, *, image_size: int) -> None:
        super().__init__()
        check_members(members)
        modules = [Member(MemberOptions(**member), image_size) for member in members]
        self.members: Any = nn.ModuleList(modules)
        self.block_sizes = [size for member in modules for size in member.block_sizes]
        self.resolved_options = {"members": [member.config for member in self.members]}

    def forward(self, images: Tensor, part: tuple[int, MemberView] | None = None) -> Tensor:
        """Return the features `[N, D]` of all members or, with `part`, of one member's index and view."""
        if part is not None:
            return self.members[part[0]].embed_view(images, part[1])
        features = [
            member.merge_views([member.embed_view(images, view) for view in member.views]) for member in self.members
        ]
        return torch.cat(features, 1)


def check_members(members: Any) -> None:
    """Raise `SawtkError` unless `members` is a valid option of Ensemble."""
    if not members or not isinstance(members, list | tuple) or not all(isinstance(item, dict) for item in members):
        raise SawtkError(f"Ensemble.members is {members!r}, expected a list of dict(backbone=...) with at least one.")
    for index, member in enumerate(members):
        check_options(f"Ensemble.members[{index}]", MemberOptions, member)
        resolve_entry(BACKBONES, member["backbone"])
        for view in member.get("views", ["none"]) or [None]:
            check_value(f"Ensemble.members[{index}].views", MemberView, view)


def _build_resize_matrix(input_size: int, output_size: int) -> Tensor:
    """Return the bicubic filter as a matrix `[output_size, input_size]`. Unlike Resize, every ONNX runtime agrees."""
    identity = torch.eye(input_size)[None, None]
    return interpolate(identity, (output_size, input_size), mode="bicubic", antialias=True)[0, 0]


def _pool_feature_map(feature_map: Tensor) -> Tensor:
    """Return the mean and the standard deviation of `[N, C, H, W]` over its positions, as `[N, 2C]`."""
    positions = feature_map.float().flatten(2)
    mean = positions.mean(2, keepdim=True)
    return torch.cat([mean[..., 0], ((positions - mean).square().mean(2) + 1e-12).sqrt()], 1)
