"""Winograd's F(4x4, 3x3) convolution (Lavin and Gray, 2016), for CPUs that train in float32.

PyTorch's direct convolution already runs near the peak throughput of such a CPU, so a faster algorithm needs fewer
multiplications. This one needs a quarter as many, all in matrix products. Its relative error is about 1e-5.
"""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

CHUNK_PIXELS = 4096
# The paper's matrices B^T (input), G (kernel) and A^T (output).
_INPUT_TRANSFORM = [
    [4, 0, -5, 0, 1, 0],
    [0, -4, -4, 1, 1, 0],
    [0, 4, -4, -1, 1, 0],
    [0, -2, -1, 2, 1, 0],
    [0, 2, -1, -2, 1, 0],
    [0, 4, 0, -5, 0, 1],
]
_KERNEL_TRANSFORM = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_KERNEL_TRANSFORM_2D = torch.kron(_KERNEL_TRANSFORM, _KERNEL_TRANSFORM)
_OUTPUT_TRANSFORM = [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]


@functools.cache
def build_line_transforms(image_size: int) -> tuple[Tensor, Tensor]:
    """Return the input transform `[6 T, image_size]` and the output transform `[image_size, 6 T]` of a pixel line.

    The first maps the line to its T zero-padded, transformed tiles. The second maps tiles of products to output pixels.
    """
    tile_count = -(-image_size // 4)
    with torch.inference_mode(False):
        input_transform = torch.zeros(6, tile_count, 4 * tile_count + 2)
        output_transform = torch.zeros(4 * tile_count, 6, tile_count)
        for index in range(tile_count):
            input_transform[:, index, 4 * index : 4 * index + 6] = torch.tensor(_INPUT_TRANSFORM)
            output_transform[4 * index : 4 * index + 4, :, index] = torch.tensor(_OUTPUT_TRANSFORM)
        return (
            input_transform[..., 1 : image_size + 1].flatten(0, 1).contiguous(),
            output_transform[:image_size].flatten(1),
        )


def _apply_transform_2d(transform: Tensor, values: Tensor) -> Tensor:
    """Apply `transform` `[O, I]` along both leading axes of `values` `[I, I, ...]`, and return `[O, O, -1]`."""
    output_size, input_size = transform.shape
    transformed_rows = (transform @ values.reshape(input_size, -1)).view(output_size, input_size, -1)
    return torch.bmm(transform.expand(output_size, -1, -1), transformed_rows)


def _iter_chunks(*batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """Split each of `batches` `[N, C, H, W]` into views `[H, W, n, C]` that fit the CPU cache."""
    images_per_chunk = max(CHUNK_PIXELS // batches[0].shape[2] ** 2, 8)
    return zip(*(batch.permute(2, 3, 0, 1).split(images_per_chunk, 2) for batch in batches), strict=True)


class _WinogradFunction(torch.autograd.Function):
    """Convolves images `[N, C, H, H]` with transformed kernels `[P, C, K]`, where P is the number of tile points."""

    @staticmethod
    def forward(ctx: Any, images: Tensor, kernels: Tensor) -> Tensor:
        ctx.save_for_backward(images, kernels)
        batch_size, in_channels, image_size, _ = images.shape
        input_transform, output_transform = build_line_transforms(image_size)
        output = images.new_empty(batch_size, image_size, image_size, kernels.shape[2]).permute(0, 3, 1, 2)
        for image_chunk, output_chunk in _iter_chunks(images, output):
            tiles = _apply_transform_2d(input_transform, image_chunk).view(len(kernels), -1, in_channels)
            output_chunk.copy_(
                _apply_transform_2d(output_transform, torch.bmm(tiles, kernels)).view(output_chunk.shape)
            )
        return output

    @staticmethod
    def backward(ctx: Any, output_grad: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """Apply the transpose of each matrix product of `forward`."""
        images, kernels = ctx.saved_tensors
        point_count, in_channels, out_channels = kernels.shape
        input_transform, output_transform = build_line_transforms(images.shape[2])
        input_transform_t, output_transform_t, kernels_t = (
            matrix.mT.contiguous() for matrix in (input_transform, output_transform, kernels)
        )
        images_grad = torch.empty_like(images)
        kernels_grad = torch.zeros_like(kernels)
        for image_chunk, output_grad_chunk, image_grad_chunk in _iter_chunks(images, output_grad, images_grad):
            products_grad = _apply_transform_2d(output_transform_t, output_grad_chunk).view(
                point_count, -1, out_channels
            )
            kernels_grad.baddbmm_(
                _apply_transform_2d(input_transform, image_chunk).view(point_count, -1, in_channels).mT, products_grad
            )
            image_grad_chunk.copy_(
                _apply_transform_2d(input_transform_t, torch.bmm(products_grad, kernels_t)).view(image_grad_chunk.shape)
            )
        return images_grad, kernels_grad


def transform_kernels(weight: Tensor) -> Tensor:
    """Return the transformed kernels `[36, C, K]` of `weight` `[K, C, 3, 3]`."""
    return (_KERNEL_TRANSFORM_2D @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, weight.shape[1], -1)


def convolve_3x3(images: Tensor, weight: Tensor) -> Tensor:
    """Return `conv2d(images, weight, padding=1)` for square images, in the channels-last memory format."""
    out_channels, in_channels = weight.shape[:2]
    kernels = transform_kernels(weight)
    tile_count = -(-images.shape[2] // 4)
    tiled_kernels = kernels.view(6, 1, 6, in_channels, out_channels).expand(-1, tile_count, -1, -1, -1)
    return _WinogradFunction.apply(images, tiled_kernels.flatten(0, 2))


class WinogradConv2d(nn.Conv2d):
    """Uses Winograd's algorithm for the input shapes where it is faster, and the direct convolution otherwise."""

    def forward(self, inputs: Tensor) -> Tensor:
        batch_size, _, height, width = inputs.shape
        # The cost of the image transforms grows with `height`, and the kernel transform is computed once per batch.
        channels = min(self.in_channels, self.out_channels)
        is_faster = height == width >= 4 and channels >= max(3 * height, 64) and batch_size * height >= 2 * channels
        if is_faster and inputs.dtype == torch.float32 and inputs.is_cpu:
            output = convolve_3x3(inputs, self.weight)
            return output if self.bias is None else output + self.bias[:, None, None]
        return super().forward(inputs)


def list_winograd_candidates(model: nn.Module) -> list[nn.Conv2d]:
    """Return the plain, dense 3x3 convolutions with stride 1 and padding 1."""
    return [
        module
        for module in model.modules()
        if type(module) is nn.Conv2d
        and (module.kernel_size, module.stride, module.padding, module.dilation) == ((3, 3), (1, 1), (1, 1), (1, 1))
        and (module.groups, module.padding_mode) == (1, "zeros")
    ]


def use_winograd(model: nn.Module) -> None:
    """Convert each eligible convolution to `WinogradConv2d`, keeping the state dict."""
    for module in list_winograd_candidates(model):
        module.__class__ = WinogradConv2d
