"""Computes the exact area of a geometry inside many boxes, without intersecting it with each."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from sawtk.slides.annotations.regions import get_polygons, import_shapely

if TYPE_CHECKING:
    from shapely import Geometry

# Boxes that are not on a grid have as many cells as the square of their number, and are processed in parts.
_MAX_CELL_COUNT = 2**20


def compute_coverage(geometry: Geometry, boxes: np.ndarray) -> np.ndarray:
    """Return the fraction of each box, a row of x, y, width and height, that `geometry` covers."""
    boxes = np.asarray(boxes, np.float64).reshape(-1, 4)
    starts = boxes[:, :2]
    ends = starts + boxes[:, 2:]
    fractions = np.zeros(len(boxes))
    if geometry.is_empty:
        return fractions
    bounds = np.array(geometry.bounds)
    segments = _list_segments(geometry)
    stack = [np.flatnonzero(((starts < bounds[2:]) & (ends > bounds[:2]) & (starts < ends)).all(axis=1))]
    while stack:
        if not len(indices := stack.pop()):
            continue
        x_edges, columns = np.unique(np.r_[starts[indices, 0], ends[indices, 0]], return_inverse=True)
        y_edges, rows = np.unique(np.r_[starts[indices, 1], ends[indices, 1]], return_inverse=True)
        if len(x_edges) * len(y_edges) > _MAX_CELL_COUNT:
            stack += np.array_split(indices[np.argsort(starts[indices, int(len(y_edges) > len(x_edges))])], 2)
            continue
        summed_areas = np.pad(_compute_cell_areas(segments, x_edges, y_edges).cumsum(0).cumsum(1), (1, 0))
        left, right = columns.reshape(2, -1)
        top, bottom = rows.reshape(2, -1)
        areas = summed_areas[bottom, right] - summed_areas[top, right]
        areas -= summed_areas[bottom, left] - summed_areas[top, left]
        fractions[indices] = areas / boxes[indices, 2:].prod(axis=1)
    return fractions.round(8).clip(0, 1)


def _list_segments(geometry: Geometry) -> np.ndarray:
    """Return the end points `[N, 2, 2]` of the outline's segments, directed so that holes have a negative area."""
    shapely = import_shapely()
    rings = shapely.get_rings(shapely.orient_polygons(get_polygons(geometry)))
    points, ring_indices = shapely.get_coordinates(rings, return_index=True)
    return np.stack([points[:-1], points[1:]], axis=1)[ring_indices[:-1] == ring_indices[1:]]


def _compute_cell_areas(segments: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray) -> np.ndarray:
    """Return the area in each cell by Green's theorem: each segment adds the signed area to its left in its row."""
    segments = _split_segments(_split_segments(segments, y_edges, 1), x_edges, 0)
    segments = segments.clip([x_edges[0], y_edges[0]], [x_edges[-1], y_edges[-1]])
    x, y = segments.mean(axis=1).T
    heights = segments[:, 1, 1] - segments[:, 0, 1]
    shape = (len(y_edges) - 1, len(x_edges) - 1)
    rows = np.searchsorted(y_edges[1:-1], y)
    columns = np.searchsorted(x_edges[1:-1], x)

    def sum_by_cell(weights: np.ndarray) -> np.ndarray:
        return np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1]).reshape(shape)

    cell_heights = sum_by_cell(heights)
    heights_on_right = cell_heights.sum(axis=1, keepdims=True) - cell_heights.cumsum(axis=1)
    return sum_by_cell(heights * (x - x_edges[columns])) + heights_on_right * np.diff(x_edges)


def _split_segments(segments: np.ndarray, edges: np.ndarray, axis: int) -> np.ndarray:
    """Split each segment where its coordinate `axis` crosses one of `edges`. Horizontal segments are dropped."""
    segments = segments[segments[:, 0, 1] != segments[:, 1, 1]]
    first_edges = np.searchsorted(edges, segments[:, :, axis].min(axis=1), "right")
    piece_counts = 1 + np.maximum(np.searchsorted(edges, segments[:, :, axis].max(axis=1)) - first_edges, 0)
    pieces = segments.repeat(piece_counts, axis=0)
    # Piece i lies between the edges i - 1 and i.
    edge_indices = np.arange(len(pieces)) + (first_edges - piece_counts.cumsum() + piece_counts).repeat(piece_counts)
    limits = np.r_[-np.inf, edges, np.inf]
    values = pieces[:, :, axis]
    clipped_values = values.clip(limits[edge_indices, None], limits[edge_indices + 1, None])
    directions = pieces[:, 1] - pieces[:, 0]
    shifts = (clipped_values - values) / np.where(directions[:, axis] == 0, 1, directions[:, axis])[:, None]
    return pieces + shifts[:, :, None] * directions[:, None]
