"""The color and intensity operations of RandAugment, with Pillow's formulas.

Each takes an `ImageSubset` of n images and an array `[n]` of values, and modifies the images in place.
"""

import numpy as np
import torch

from sawtk.transforms.image_subset import LEVEL_COUNT, ImageSubset, blend_images

_MAX_LEVEL = LEVEL_COUNT - 1
_ALL_LEVELS = np.arange(LEVEL_COUNT, dtype=np.uint8)


def apply_autocontrast(images: ImageSubset, _: np.ndarray) -> None:
    """Stretch each channel to span 0 to 255. A constant channel is unchanged."""
    levels = images.to_device(_ALL_LEVELS)
    is_present = images.compute_histograms() > 0
    min_level = _MAX_LEVEL - (is_present * ~levels).amax(2, keepdim=True).double()
    span = (is_present * levels).amax(2, keepdim=True) - min_level
    # `255 / span` would multiply by a reciprocal, and the result would truncate differently from Pillow 12's.
    scale = torch.full_like(span, _MAX_LEVEL) / span.clamp(min=1)
    stretched_levels = (levels * scale - min_level * scale).clamp_(0, _MAX_LEVEL).to(torch.uint8)
    images.apply_lookup_tables(torch.where(span > 0, stretched_levels, levels))


def equalize_histogram(images: ImageSubset, _: np.ndarray) -> None:
    """Map a level to (pixels below it) / step, where step = (pixels below the highest level) // 255."""
    counts = images.compute_histograms()
    counts_below = counts.cumsum(2, dtype=torch.int32) - counts
    step = (counts_below * (counts > 0)).amax(2, keepdim=True) // _MAX_LEVEL
    tables = (counts_below + step // 2).div_(step.clamp(min=1), rounding_mode="trunc").clamp_(max=_MAX_LEVEL)
    images.apply_lookup_tables(torch.where(step > 0, tables.to(torch.uint8), images.to_device(_ALL_LEVELS)))


def invert_images(images: ImageSubset, values: np.ndarray) -> None:
    """Map a level to 255 - level."""
    solarize_images(images, np.zeros_like(values))


def solarize_images(images: ImageSubset, thresholds: np.ndarray) -> None:
    """Invert the levels at or above `thresholds`."""
    _apply_tables(images, _solarize_levels(_ALL_LEVELS, thresholds[:, None]))


def solarize_with_offset(images: ImageSubset, offsets: np.ndarray) -> None:
    """Add `offsets`, clip and truncate, then invert the levels at or above 128. The SAW policy calls it SolarizeAdd."""
    offset_levels = np.minimum(_ALL_LEVELS + offsets[:, None], _MAX_LEVEL).astype(np.uint8)
    _apply_tables(images, _solarize_levels(offset_levels, LEVEL_COUNT // 2))


def posterize_images(images: ImageSubset, bit_counts: np.ndarray) -> None:
    """Keep the max(floor(bit_count), 1) most significant bits."""
    dropped_bit_counts = 8 - np.maximum(bit_counts, 1).astype(np.uint8)[:, None]
    _apply_tables(images, _ALL_LEVELS >> dropped_bit_counts << dropped_bit_counts)


def adjust_brightness(images: ImageSubset, factors: np.ndarray) -> None:
    """Blend with black."""
    _blend_with_level(images, images.to_device(np.zeros_like(factors)), factors)


def adjust_contrast(images: ImageSubset, factors: np.ndarray) -> None:
    """Blend with the image's rounded mean gray level."""
    _blend_with_level(images, (images.compute_gray_means() + 0.5).floor_(), factors)


def adjust_saturation(images: ImageSubset, factors: np.ndarray) -> None:
    """Blend with the grayscale image. Pillow and the papers call this operation Color."""
    images.blend_with_gray(factors)


def adjust_sharpness(images: ImageSubset, factors: np.ndarray) -> None:
    """Blend with the blurred image."""
    images.blend_with_blur(factors)


def _solarize_levels(levels: np.ndarray, thresholds: np.ndarray | int) -> np.ndarray:
    return np.where(levels < thresholds, levels, _MAX_LEVEL - levels)


def _apply_tables(images: ImageSubset, tables: np.ndarray) -> None:
    """Map all channels through the lookup `tables` `[n, 256]`."""
    images.apply_lookup_tables(images.to_device(tables[:, None]))


def _blend_with_level(images: ImageSubset, base_levels: torch.Tensor, factors: np.ndarray) -> None:
    tables = blend_images(base_levels.float().view(-1, 1, 1), images.to_device(_ALL_LEVELS), images.to_device(factors))
    images.apply_lookup_tables(tables)
