"""Draws a class map over a slide's thumbnail, with a legend."""

import textwrap
import warnings
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from sawtk.reporting.plots import encode_png

MAX_THUMBNAIL_SIDE = 1100
"""The longer side of the picture, without its legend."""
_OPACITY = 0.45
_MAX_LEGEND_ENTRIES = 20
_MAX_SIDE_INCHES = 10
_MIN_HEIGHT_INCHES = 5
_LEGEND_WIDTH_INCHES = 4


def render_slide_overlay(
    thumbnail: np.ndarray,
    labels: np.ndarray,
    names: Sequence[str],
    colors: Sequence[Sequence[int]],
    areas: np.ndarray,
) -> bytes:
    """Return a PNG file. Its legend lists the labels with the largest `areas`.

    Args:
        labels: For each pixel of `thumbnail` `[H, W, 3]`, an index into `names`, `colors` and `areas`, or -1.
    """
    palette = np.array(colors) / 255
    image = thumbnail / 255
    is_labeled = labels >= 0
    image[is_labeled] = (1 - _OPACITY) * image[is_labeled] + _OPACITY * palette[labels[is_labeled]]
    height, width = _MAX_SIDE_INCHES * np.array(labels.shape) / max(labels.shape)
    figure = Figure((width + _LEGEND_WIDTH_INCHES, max(height, _MIN_HEIGHT_INCHES)))
    image_fraction = width / (width + _LEGEND_WIDTH_INCHES)
    axes = figure.add_axes((0, 0, image_fraction, 1), anchor="NW")
    axes.imshow(image)
    axes.set_axis_off()
    indices = [index for index in np.argsort(-areas, kind="stable") if areas[index]]
    handles = [Patch(color=palette[index]) for index in indices[:_MAX_LEGEND_ENTRIES]]
    texts = [
        f"{_shorten_name(names[index])}: {areas[index] / areas.sum():.1%}" for index in indices[:_MAX_LEGEND_ENTRIES]
    ]
    title = "Fraction of the classified area"
    if len(indices) > _MAX_LEGEND_ENTRIES:
        title += f" (largest {_MAX_LEGEND_ENTRIES} of {len(indices)})"
    legend = figure.legend(handles, texts, title=title, loc="upper left", bbox_to_anchor=(image_fraction, 1))
    for legend_text in legend.get_texts():
        legend_text.set_parse_math(False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        return encode_png(figure)


def _shorten_name(name: str) -> str:
    return textwrap.fill(name, 32, max_lines=2, placeholder="...")
