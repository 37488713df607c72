"""Writes a class map as a lossless, pyramidal BigTIFF that covers the whole slide, and that OpenSlide opens."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import tifffile

from sawtk.slides.class_map import ClassMap

_STORED_TILE_SIZE = 256
_PREFERRED_MAX_SIDE = 8192
_MAX_PIXELS_PER_STEP = 8
_PALETTE_SIZE = 256
_BACKGROUND_COLOR = (255, 255, 255)


def select_downsample(slide_side: int, step: float) -> float:
    """Return the level-0 pixels per heat map pixel, for tiles whose origins are `step` level-0 pixels apart.

    A step is an even number of pixels, so that the boundaries between overlapping tiles are on pixel boundaries too.
    """
    pixels_per_step = min(_PREFERRED_MAX_SIDE * step / slide_side, _MAX_PIXELS_PER_STEP, step)
    return step / max(2 * int(pixels_per_step / 2), 1)


def write_heat_map(
    file: BinaryIO,
    class_map: ClassMap,
    legend: Mapping[str, Sequence[int]],
    *,
    slide_size: tuple[int, int],
    downsample: float,
    mpp: tuple[float, float] | None = None,
    extratags: Sequence[Any] = (),
) -> None:
    """Write the value `label + 1`, or 0 outside all tiles, with a palette. Above 255 labels, write RGB colors instead.

    The image description is JSON, with `downsample` and the name and color of each value.

    Args:
        legend: The color of each label, by its name.
        mpp: The slide's horizontal and vertical microns per level-0 pixel.
        extratags: Further tags of the first page, as tifffile takes them.
    """
    palette = np.array([_BACKGROUND_COLOR, *legend.values()], np.uint8)
    format_options: dict[str, Any] = {"photometric": "rgb"}
    pixel_values: np.ndarray = palette
    if len(palette) <= _PALETTE_SIZE:
        colormap = np.pad(palette, ((0, _PALETTE_SIZE - len(palette)), (0, 0))).T.astype(np.uint16) * 257
        format_options = {"photometric": "palette", "colormap": colormap}
        pixel_values = np.arange(len(palette), dtype=np.uint8)
    pixel_values = np.roll(pixel_values, -1, 0)  # The label -1 indexes the background.
    values = [{"name": name, "color": color} for name, color in zip([None, *legend], palette.tolist(), strict=True)]
    first_page_options = {
        "description": json.dumps({"downsample": downsample, "values": values}),
        "extratags": extratags,
    }
    level_count = 1 + max(int(np.ceil(np.log2(max(slide_size) / downsample / _STORED_TILE_SIZE))), 1)
    with tifffile.TiffWriter(file, bigtiff=True) as writer:
        for level in range(level_count):
            scale = downsample * 2**level
            centers = [scale * (np.arange(np.ceil(side / scale - 1e-6)) + 0.5) for side in slide_size]
            writer.write(
                pixel_values[class_map.sample_labels(*map(np.minimum, centers, np.array(slide_size) - 0.5))],
                tile=(_STORED_TILE_SIZE, _STORED_TILE_SIZE),
                compression="adobe_deflate",
                subfiletype=int(level > 0),
                resolution=(1e4 / (mpp[0] * scale), 1e4 / (mpp[1] * scale)) if mpp else None,
                resolutionunit="CENTIMETER" if mpp else "NONE",
                metadata=None,
                **format_options,
                **({} if level else first_page_options),
            )
