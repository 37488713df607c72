"""A shallow network that converges quickly, for short runs on small images."""

import itertools

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from sawtk.options import Count
from sawtk.registry import BACKBONES


class PatchWhitening(nn.Module):
    """Decorrelates 2x2 patches, and normalizes each of their 12 components to unit variance.

    The principal components of natural patches are close to Haar wavelets times opponent colors,
    so the filters are fixed and only their scales are estimated. At stride 2 the transform is invertible.
    """

    filters: Tensor

    def __init__(self, stride: int) -> None:
        super().__init__()
        haar_basis = F.normalize(torch.tensor([[1.0, 1], [1, -1]]))
        color_basis = F.normalize(torch.tensor([[1.0, 1, 1], [1, 0, -1], [1, -2, 1]]))
        filters = torch.kron(color_basis, torch.kron(haar_basis, haar_basis)).view(12, 3, 2, 2)
        self.register_buffer("filters", filters, persistent=False)
        self.stride = stride
        self.scale = nn.BatchNorm2d(12, eps=5e-4, affine=False)

    def forward(self, x: Tensor) -> Tensor:
        components = self.scale(F.conv2d(x, self.filters, stride=self.stride))
        return F.silu(torch.cat([components, -components], 1))


class Block(nn.Module):
    """A convolution to `out_channels`, 2x2 max pooling, and a residual convolution."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.widen = nn.Sequential(
            nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False),
            nn.MaxPool2d(2, ceil_mode=True),
            nn.BatchNorm2d(out_channels),
            nn.SiLU(),
        )
        self.residual = nn.Sequential(
            nn.Conv2d(out_channels, out_channels, 3, padding=1, bias=False), nn.BatchNorm2d(out_channels), nn.SiLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.widen(x)
        return x + self.residual(x)


@BACKBONES.register_module()
class QuickNet(nn.Sequential):
    """Whitening, one block per width, and global max pooling.

    Args:
        widths: The number of output channels of each block. The default is 32 and 96.
        stride: The stride of the whitening layer. With 2, the later layers need a quarter of the computation.
    """

    def __init__(self, widths: list[int] | None = None, stride: Count = 2) -> None:
        channel_pairs = itertools.pairwise([24, *(widths or (32, 96))])
        super().__init__(PatchWhitening(stride), *itertools.starmap(Block, channel_pairs))

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x).amax((2, 3)) / 3
