"""Selects the implementation of the image primitives for a device, and bounds their working memory."""

from collections.abc import Iterator

import numpy as np
import torch

from sawtk.transforms.image_subset import ImageSubset
from sawtk.transforms.opencv import OpenCVImageSubset

MAX_CHUNK_PIXELS = 1 << 24  # A PyTorch primitive needs up to about 50 bytes per pixel.


def uses_cpu_kernels(images: torch.Tensor) -> bool:
    """Return whether `images` use the CPU's uint8 kernels instead of the device-independent ones."""
    return images.is_cpu


def copy_images(images: torch.Tensor) -> torch.Tensor:
    """Return a contiguous copy. NumPy requests huge pages, which makes a large CPU copy about four times faster."""
    if uses_cpu_kernels(images):
        return torch.from_numpy(images.numpy().copy())
    return images.clone(memory_format=torch.contiguous_format)


def get_chunk_size(images: torch.Tensor) -> int:
    """Return the maximum number of images per call of a primitive, for `images` `[N, H, W, 3]`."""
    return max(1, MAX_CHUNK_PIXELS // (images.shape[1] * images.shape[2]))


def iter_subsets(images: torch.Tensor, mask: np.ndarray | None = None) -> Iterator[ImageSubset]:
    """Yield the images where `mask` `[N]` is True, by default all, in non-empty subsets of bounded size."""
    rows = np.arange(len(images)) if mask is None else mask.nonzero()[0]
    subset_class = OpenCVImageSubset if uses_cpu_kernels(images) else ImageSubset
    chunk_size = get_chunk_size(images)
    for start in range(0, len(rows), chunk_size):
        yield subset_class(images, rows[start : start + chunk_size])
