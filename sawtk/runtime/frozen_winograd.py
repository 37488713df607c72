"""Winograd's F(4x4, 3x3) convolution for inference in float32 on x86 CPUs.

Unlike in `winograd`, the kernels are transformed and packed once, and the cost of the image transforms per pixel does
not grow with the image size. So it also suits the large feature maps of the first stages.

Each image transform is two sparse matrices, one per axis, that act on rows of channels. `embedding_bag` computes such
a product, including the padding and the change of layout. The 36 matrix products are one grouped 1x1 convolution.
"""

import functools
import threading
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from sawtk.runtime.winograd import build_line_transforms, list_winograd_candidates, transform_kernels

CHUNK_TILES = 256
"""Images are processed in chunks of at most this many tiles, unless one image has more, to fit the CPU cache."""
_MIN_CHANNELS = 64
_MIN_TILE_COUNT = 16
"""With fewer tiles in a batch, loading the transformed kernels, which are four times as large, takes most time."""
_POINT_COUNT = 36
_BIAS_POINT = 7
"""The output transform adds this point, (1, 1), to every pixel of its tile with the coefficient 1."""
_GROUPED_GEOMETRY = ([0, 0], [1, 1], [1, 1], _POINT_COUNT)  # Padding, stride, dilation and groups.
_packing_lock = threading.Lock()


class _PackedParameters(NamedTuple):
    """The grouped convolution's parameters, in the layout that oneDNN prefers for `tile_count` tiles."""

    weight: Tensor
    bias: Tensor | None
    tile_count: int


class _SparseMatrix(NamedTuple):
    """A matrix in the compressed sparse row format."""

    columns: Tensor
    row_offsets: Tensor
    values: Tensor

    def multiply(self, rows: Tensor) -> Tensor:
        return nn.functional.embedding_bag(
            self.columns, rows, self.row_offsets, mode="sum", per_sample_weights=self.values, include_last_offset=True
        )


def _build_sparse_matrix(transform: Tensor, indices: Tensor, output_order: Tensor | None = None) -> _SparseMatrix:
    """Return the matrix that applies `transform` `[O, I]` along the middle axis of the row `indices` `[A, I, B]`.

    Its outputs are ordered as `[A, O, B]`, and then permuted by `output_order`.
    """
    positions = transform.abs().topk(min(6, transform.shape[1]))[1]
    columns = indices[:, positions].transpose(2, 3)
    values = transform.gather(1, positions)[:, None].expand(columns.shape).flatten(0, 2)
    columns = columns.flatten(0, 2)
    if output_order is not None:
        columns, values = columns[output_order], values[output_order]
    is_nonzero = values != 0
    row_offsets = nn.functional.pad(is_nonzero.sum(1).cumsum(0), (1, 0))
    return _SparseMatrix(columns[is_nonzero].int(), row_offsets.int(), values[is_nonzero])


@functools.lru_cache(32)
def _build_image_transforms(image_count: int, size: int) -> list[_SparseMatrix]:
    """Return two matrices from pixels `[N, S, S]` to points `[N, T, T, 6, 6]`, and two from points to pixels."""
    input_transform, output_transform = build_line_transforms(size)
    line_size = len(input_transform)  # The points of a line are ordered as [6, T].
    tile_count = line_size // 6

    def build_indices(*shape: int) -> Tensor:
        return torch.arange(image_count * torch.Size(shape).numel()).view(image_count, *shape)

    tile_order = build_indices(6, tile_count, 6, tile_count).permute(0, 2, 4, 1, 3).flatten()
    return [
        _build_sparse_matrix(input_transform, build_indices(size, size)),
        _build_sparse_matrix(input_transform, build_indices(line_size, size).view(-1, size, 1), tile_order),
        _build_sparse_matrix(output_transform, tile_order.argsort().view(image_count, line_size, line_size)),
        _build_sparse_matrix(output_transform, build_indices(size, line_size).view(-1, line_size, 1)),
    ]


class FrozenWinogradConv2d(nn.Conv2d):
    """Uses Winograd's algorithm for the inputs where it is faster. The parameters must not change after a call."""

    _packed_parameters: _PackedParameters | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_packed_parameters": None}  # oneDNN's tensors cannot be copied or pickled.

    def forward(self, inputs: Tensor) -> Tensor:
        batch_size, _, height, width = inputs.shape
        tiles_per_image = (-(-height // 4)) ** 2
        is_faster = height == width >= 4 and batch_size * tiles_per_image >= _MIN_TILE_COUNT
        if not is_faster or inputs.dtype != torch.float32 or torch.is_grad_enabled():
            return super().forward(inputs)
        chunk_size = 2 ** (max(CHUNK_TILES // tiles_per_image, 1).bit_length() - 1)  # It divides the usual batches.
        chunks = inputs.permute(0, 2, 3, 1).split(chunk_size)
        outputs = [self._convolve_chunk(chunk, len(chunk) * tiles_per_image) for chunk in chunks]
        return (torch.cat(outputs) if len(outputs) > 1 else outputs[0]).permute(0, 3, 1, 2)

    def _convolve_chunk(self, images: Tensor, tile_count: int) -> Tensor:
        """Map `[N, S, S, C]` to `[N, S, S, K]`.

        Only the largest chunks so far use Winograd's algorithm. For another size, oneDNN may reorder the packed kernels
        on each call, which takes up to a second.
        """
        with _packing_lock:
            if self._packed_parameters is None or tile_count > self._packed_parameters.tile_count:
                self._packed_parameters = self._pack_parameters(tile_count)
            weight, bias, packed_count = self._packed_parameters
        if tile_count != packed_count:
            return super().forward(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        input_y, input_x, output_y, output_x = _build_image_transforms(*images.shape[:2])
        points = input_x.multiply(input_y.multiply(images.contiguous().view(-1, self.in_channels)))
        points = points.view(1, -1, 1, _POINT_COUNT * self.in_channels).permute(0, 3, 1, 2)
        products = torch.ops.mkldnn._convolution_pointwise(points, weight, bias, *_GROUPED_GEOMETRY, "none", [], "")
        products = products.permute(0, 2, 3, 1).reshape(-1, self.out_channels)
        return output_x.multiply(output_y.multiply(products)).view(*images.shape[:3], -1)

    def _pack_parameters(self, tile_count: int) -> _PackedParameters:
        input_shape = [1, _POINT_COUNT * self.in_channels, tile_count, 1]
        kernels = transform_kernels(self.weight).mT.reshape(-1, self.in_channels, 1, 1)
        weight = torch.ops.mkldnn._reorder_convolution_weight(kernels, *_GROUPED_GEOMETRY, input_shape)
        if self.bias is None:
            return _PackedParameters(weight, None, tile_count)
        bias = self.bias.new_zeros(_POINT_COUNT, self.out_channels)
        bias[_BIAS_POINT] = self.bias
        return _PackedParameters(weight, bias.flatten(), tile_count)


def use_frozen_winograd(model: nn.Module) -> None:
    """Convert the eligible convolutions of a float32 CPU model, if this CPU and PyTorch build have the kernels."""
    if torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX"):
        for module in list_winograd_candidates(model):
            if min(module.in_channels, module.out_channels) >= _MIN_CHANNELS:
                module.__class__ = FrozenWinogradConv2d
