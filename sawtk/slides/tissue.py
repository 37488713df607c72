"""Tissue detection by a fixed saturation threshold, users' masks, and the overlay that shows the result."""

import math
import os
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.atomic import atomic_write
from sawtk.slides.grid import TileGrid
from sawtk.slides.readers.base import Box
from sawtk.slides.slide import Slide
from sawtk.slides.user_masks import find_mask_path, read_user_mask

SATURATION_THRESHOLD = 7
MEDIAN_SIDE = 7
CLOSING_SIDE = 7  # An even side would shift the mask.
# In tiles. A default tile has 112 x 112 microns.
MIN_OBJECT_AREA = 1
MIN_HOLE_AREA = 3
_OUTLINE_COLOR = (0, 160, 0)


@dataclass(frozen=True)
class TissueMask:
    pixels: np.ndarray
    """A boolean array that covers `box`, at any scale."""
    box: Box
    thumbnail: np.ndarray | None = None
    """The result of `Slide.read_thumbnail`, if detection needed it."""

    def compute_fractions(self, grid: TileGrid) -> np.ndarray:
        """Return the tissue fraction of each tile's area inside `box`, with the shape `grid.shape`."""
        fractions = self.pixels.astype(np.float32)
        for axis in (0, 1):  # Each pass averages over the last axis, and transposes.
            length = fractions.shape[1]
            starts = grid.get_starts(axis) - self.box[axis]
            edges = np.clip(np.stack([starts, starts + grid.box_size[axis]]) * length / self.box[2 + axis], 0, length)
            indices = np.minimum(edges.astype(np.int64), length - 1)
            sums = fractions.cumsum(1, dtype=np.float64)[:, indices] - fractions[:, indices] * (indices + 1 - edges)
            fractions = ((sums[:, 1] - sums[:, 0]) / np.maximum(edges[1] - edges[0], 1e-9)).T
        return fractions.round(6)


def detect_tissue(slide: Slide) -> TissueMask:
    """Return the user's mask from `options.tissue_masks`, the detected tissue, or everything."""
    if mask_path := find_mask_path(slide.path, slide.options.tissue_masks):
        return TissueMask(*read_user_mask(mask_path, slide))
    mode = slide.options.tissue
    everything = np.ones((1, 1), bool)
    if mode == "off" or (mode == "auto" and not slide.is_scanned):
        return TissueMask(everything, slide.bounds)
    thumbnail = slide.read_thumbnail()
    saturation = cv2.extractChannel(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2HSV), 1)
    if mode == "auto" and not saturation.any() and np.ptp(thumbnail) > 64:  # A gray image that is stored as RGB.
        return TissueMask(everything, slide.bounds, thumbnail)
    pixels = (cv2.medianBlur(saturation, MEDIAN_SIDE) > SATURATION_THRESHOLD).astype(np.uint8)
    is_tissue = cv2.morphologyEx(pixels, cv2.MORPH_CLOSE, np.ones((CLOSING_SIDE, CLOSING_SIDE), np.uint8)).astype(bool)
    tile_area = slide.options.tile_size**2 * math.prod(slide.scale) * pixels.size / math.prod(slide.bounds[2:])
    is_tissue &= ~_find_small_components(is_tissue, MIN_OBJECT_AREA * tile_area)
    is_tissue |= _find_small_components(~is_tissue, MIN_HOLE_AREA * tile_area)
    return TissueMask(is_tissue, slide.bounds, thumbnail)


def _find_small_components(pixels: np.ndarray, min_area: float) -> np.ndarray:
    """Return the components below `min_area` that do not touch the border, beyond which they may continue."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(pixels.astype(np.uint8), connectivity=4)
    is_small = statistics[:, cv2.CC_STAT_AREA] < min_area
    is_small[np.concatenate([[0], labels[0], labels[-1], labels[:, 0], labels[:, -1]])] = False
    return is_small[np.asarray(labels, np.int32)]


def select_tissue_tiles(slide: Slide, grid: TileGrid, mask: TissueMask, allow_empty: bool = False) -> np.ndarray:
    """Return the ascending indices of the tiles that have tissue on at least `min_tissue_fraction` of their area."""
    fractions = mask.compute_fractions(grid)
    indices = np.flatnonzero((fractions >= slide.options.min_tissue_fraction) & (fractions > 0))
    if not len(indices) and not allow_empty:
        raise SawtkError(
            f"{slide.path} has no tile with min_tissue_fraction={slide.options.min_tissue_fraction:g}. "
            "Lower --min-tissue-fraction, pass a mask with --tissue-masks, or pass --tissue off."
        )
    return indices


def draw_tissue_overlay(slide: Slide, grid: TileGrid, mask: TissueMask, indices: np.ndarray) -> np.ndarray:
    """Return the thumbnail with the tiles at `indices` outlined, and everything else darkened."""
    thumbnail = slide.read_thumbnail() if mask.thumbnail is None else mask.thumbnail
    is_selected = np.zeros(len(grid), np.uint8)
    is_selected[indices] = 1
    columns, rows = (
        np.searchsorted(
            grid.get_cell_edges(axis)[1:-1],
            slide.bounds[axis] + (np.arange(length) + 0.5) * slide.bounds[2 + axis] / length,
        )
        for axis, length in enumerate(thumbnail.shape[1::-1])
    )
    selection = is_selected.reshape(grid.shape)[np.ix_(rows, columns)]
    overlay = np.where(selection[..., None], thumbnail, cv2.convertScaleAbs(thumbnail, alpha=0.7))
    contours, _ = cv2.findContours(selection, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    return cv2.drawContours(overlay, contours, -1, _OUTLINE_COLOR, max(1, max(selection.shape) // 600))


def write_tissue_overlay(
    path: str | os.PathLike[str], slide: Slide, grid: TileGrid, mask: TissueMask, indices: np.ndarray
) -> None:
    """Write `draw_tissue_overlay` atomically, as JPEG if `path` has that suffix, and otherwise as PNG."""
    image = Image.fromarray(draw_tissue_overlay(slide, grid, mask, indices))
    with atomic_write(path) as file:
        image.save(file, "JPEG" if Path(path).suffix.lower() in (".jpg", ".jpeg") else "PNG", compress_level=1)
