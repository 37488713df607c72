"""Adapts a GeoTIFF's georeferencing to an output of another pixel size."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_PIXEL_SCALE, _TIE_POINTS, _TRANSFORMATION, _KEY_DIRECTORY = 33550, 33922, 34264, 34735
_RASTER_TYPE_KEY, _PIXEL_IS_POINT = 1025, 2


def rescale_geotiff_tags(
    tags: Sequence[tuple[int, int, int, Any]], downsamples: tuple[float, float]
) -> list[tuple[int, int, int, Any, bool]]:
    """Return tifffile's `extratags` for an image with the same top left corner as the source of `Slide.geotiff_tags`.

    `downsamples` are the horizontal and vertical source pixels per output pixel.
    """
    keys: Any = next((np.reshape(value, (-1, 4)) for code, _, _, value in tags if code == _KEY_DIRECTORY), [])
    is_point = any(key[0] == _RASTER_TYPE_KEY and key[3] == _PIXEL_IS_POINT for key in keys)
    # Maps output to source raster coordinates, whose origin is the first pixel's center in a PixelIsPoint file.
    to_source = np.diag([*downsamples, 1.0, 1.0])
    to_source[:2, 3] = (np.array(downsamples) - 1) / 2 * is_point
    rescaled_tags = []
    for code, data_type, count, value in tags:
        if code == _PIXEL_SCALE:
            value = (value[0] * downsamples[0], value[1] * downsamples[1], *value[2:])
        elif code == _TIE_POINTS:
            points = np.array(value, float).reshape(-1, 6)
            points[:, :2] = (points[:, :2] - to_source[:2, 3]) / downsamples
            value = points.ravel().tolist()
        elif code == _TRANSFORMATION:
            value = (np.reshape(value, (4, 4)) @ to_source).ravel().tolist()
        rescaled_tags.append((code, data_type, count, value, True))
    return rescaled_tags
