"""The interface of a reader, and the conversion of its samples to 8-bit RGB."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.images.intensity import quantize_samples
from sawtk.slides.options import TileOptions

Box = tuple[int, int, int, int]
Size = tuple[int, int]

CACHE_BYTES = 2**28
"""The capacity of a cache of decoded tiles, which all open slides share."""


class Reader(ABC):
    """Reads windows of an image's levels. Label and macro images are not levels, and no reader exposes them."""

    level_sizes: list[Size]
    """Width and height, from level 0 to the coarsest level."""
    bounds: Box | None = None
    mpp: tuple[float, float] | None = None
    """The horizontal and vertical resolution in the metadata, plausible or not."""
    is_slide = False
    """Whether the format is one for microscopy, whose tiles are defined in microns."""
    is_scanner_format = False
    is_rgb = True
    """Whether the file has 8-bit color samples."""
    is_striped = False
    """Whether reading any window decodes rows of the full width."""
    geotiff_tags: Sequence[tuple[int, int, int, Any]] = ()

    def get_downsamples(self, level: int) -> tuple[float, float]:
        """Return the level-0 pixels per pixel of `level`, horizontally and vertically."""
        (full_width, full_height), (width, height) = self.level_sizes[0], self.level_sizes[level]
        return full_width / width, full_height / height

    @abstractmethod
    def read_window(self, level: int, box: Box) -> np.ndarray:
        """Return uint8 RGB pixels. `box` is in the pixels of `level`, and inside it. This is thread-safe."""

    @abstractmethod
    def close(self) -> None:
        """Release the file and its cached pixels."""


def check_samples(dtype: np.dtype, band_count: int, has_known_colors: bool, options: TileOptions) -> None:
    """Raise `SawtkError` unless `options` determine the conversion of such samples to 8-bit RGB."""
    description = f"it has {band_count} {'band' if band_count == 1 else 'bands'} of {dtype.name} samples"
    if dtype.kind not in "uif":
        raise SawtkError(f"{description}. Convert it to integers or floats.")
    bands_example = "--bands 1" if band_count < 3 else "--bands 1 2 3 (red, green and blue, or one band for gray)"
    if dtype != np.uint8 and not (options.bands and options.value_range):
        raise SawtkError(f"{description}, not 8-bit RGB. Pass {bands_example} and --value-range BLACK WHITE.")
    if not (has_known_colors or options.bands):
        raise SawtkError(f"{description}, which are not RGB. Pass {bands_example}.")
    if options.bands and max(options.bands) > band_count:
        raise SawtkError(f"{description}, but bands is {list(options.bands)}. Pass --bands from 1 to {band_count}.")
    if options.value_range and dtype == np.uint8 and not 1 < options.value_range[1] <= 255:
        raise SawtkError(
            f"{description}, but value_range is {list(options.value_range)}, which is for another sample type. "
            "Pass --value-range 0 255, or use images of the same type as in training."
        )


def select_bands(samples: np.ndarray, options: TileOptions) -> np.ndarray:
    return samples[..., [band - 1 for band in options.bands]] if options.bands else samples


def convert_to_rgb(samples: np.ndarray, options: TileOptions) -> np.ndarray:
    """Convert HWC samples of one or three selected bands."""
    pixels = quantize_samples(samples, *options.value_range) if options.value_range else samples
    return pixels if pixels.shape[2] == 3 else pixels.repeat(3, axis=2)


def is_plausible_mpp(mpp: tuple[float, float] | None) -> bool:
    """Return whether a light microscope can have this resolution. A default tag of 72 dpi gives 352.8."""
    return mpp is not None and min(mpp) >= 0.02 and max(mpp) <= 10
