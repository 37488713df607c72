"""Writes tiles and their labels as GeoJSON that QuPath opens.

Each function takes an open binary file, such as that of `atomic_write`. `boxes` is a [tile_count, 4] array of x, y,
width and height in level-0 pixels of the whole image. `bounds_offset` is subtracted, since it is QuPath's origin.
"""

import colorsys
import json
from collections.abc import Iterable, Sequence
from typing import Any, BinaryIO

import numpy as np

from sawtk.slides.annotations.outlines import trace_outlines

Color = Sequence[int]
Feature = dict[str, Any]

_GOLDEN_RATIO = 0.618034


def create_class_colors(class_count: int) -> list[tuple[int, ...]]:
    """Return distinct RGB colors from 0 to 255. A class's color depends only on its index."""
    colors = (colorsys.hsv_to_rgb((0.33 + index * _GOLDEN_RATIO) % 1, 0.85, 0.85) for index in range(class_count))
    return [tuple(round(255 * value) for value in color) for color in colors]


def write_class_geojson(
    file: BinaryIO,
    boxes: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    *,
    bounds_offset: Sequence[int] = (0, 0),
    colors: Sequence[Color] | None = None,
) -> None:
    """Write one MultiPolygon annotation per class that has tiles.

    Args:
        boxes: Tiles of one grid. Where tiles overlap, each point gets the label of the tile with the nearest center.
        labels: The index of each tile's class. Tiles with a negative label are left out.
    """
    write_label_map_geojson(
        file, *rasterize_tiles(boxes, labels), class_names, bounds_offset=bounds_offset, colors=colors
    )


def write_label_map_geojson(
    file: BinaryIO,
    label_map: np.ndarray,
    x_edges: np.ndarray,
    y_edges: np.ndarray,
    class_names: Sequence[str],
    *,
    bounds_offset: Sequence[int] = (0, 0),
    colors: Sequence[Color] | None = None,
) -> None:
    """Like `write_class_geojson`, for a [row_count, column_count] array of labels and the edges of its cells."""
    x_edges = np.asarray(x_edges) - bounds_offset[0]
    y_edges = np.asarray(y_edges) - bounds_offset[1]
    features = (
        _create_feature("MultiPolygon", polygons, objectType="annotation", classification=classification)
        for index, classification in enumerate(_create_classifications(class_names, colors))
        if (polygons := trace_outlines(label_map == index, x_edges, y_edges))
    )
    _write_features(file, features)


def write_tile_geojson(
    file: BinaryIO,
    boxes: np.ndarray,
    labels: np.ndarray,
    class_names: Sequence[str],
    probabilities: np.ndarray,
    *,
    bounds_offset: Sequence[int] = (0, 0),
    colors: Sequence[Color] | None = None,
) -> None:
    """Write one tile object per box, with its probabilities as measurements. A negative label is unclassified."""
    classifications = _create_classifications(class_names, colors)
    features = (
        _create_feature(
            "Polygon",
            rings,
            objectType="tile",
            **({"classification": classifications[label]} if label >= 0 else {}),
            measurements={
                name: round(value, 5)
                for name, value in zip(class_names, row.tolist(), strict=True)
                if np.isfinite(value)
            },
        )
        for rings, label, row in zip(_iter_box_rings(boxes, bounds_offset), labels, probabilities, strict=True)
    )
    _write_features(file, features)


def write_region_geojson(
    file: BinaryIO, boxes: np.ndarray, names: Sequence[str], *, bounds_offset: Sequence[int] = (0, 0)
) -> None:
    """Write one named, unclassified rectangle per box. It is read back as an annotation once it has a class."""
    features = (
        _create_feature("Polygon", rings, objectType="annotation", name=name)
        for rings, name in zip(_iter_box_rings(boxes, bounds_offset), names, strict=True)
    )
    _write_features(file, features)


def rasterize_tiles(boxes: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return a map of the tiles' labels, with -1 outside all tiles, and the x and y edges of its cells."""
    boxes = np.asarray(boxes).reshape(-1, 4)
    x_edges, first_columns, end_columns = _find_cell_ranges(boxes[:, 0], boxes[:, 2])
    y_edges, first_rows, end_rows = _find_cell_ranges(boxes[:, 1], boxes[:, 3])
    label_map = np.full((max(len(y_edges) - 1, 0), max(len(x_edges) - 1, 0)), -1, np.int32)
    distances = np.full(label_map.shape, np.inf, np.float32)
    centers = boxes[:, :2] + boxes[:, 2:] / 2
    for row_offset in range((end_rows - first_rows).max(initial=0)):
        for column_offset in range((end_columns - first_columns).max(initial=0)):
            tiles = np.flatnonzero((first_rows + row_offset < end_rows) & (first_columns + column_offset < end_columns))
            rows = first_rows[tiles] + row_offset
            columns = first_columns[tiles] + column_offset
            tile_distances = np.hypot(
                (x_edges[columns] + x_edges[columns + 1]) / 2 - centers[tiles, 0],
                (y_edges[rows] + y_edges[rows + 1]) / 2 - centers[tiles, 1],
            ).astype(np.float32)
            is_nearer = tile_distances < distances[rows, columns]
            cells = rows[is_nearer], columns[is_nearer]
            distances[cells] = tile_distances[is_nearer]
            label_map[cells] = np.asarray(labels)[tiles[is_nearer]]
    return label_map, x_edges, y_edges


def _find_cell_ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the cell edges along one axis, and the index of each tile's first and last edge."""
    ends = starts + lengths
    # Origins and lengths are rounded separately, which leaves gaps and overlaps of one pixel between neighbors.
    is_adjustable = (lengths > 2) & ~np.isin(ends, starts)
    ends = ends + is_adjustable * (np.isin(ends + 1, starts).astype(int) - np.isin(ends - 1, starts))
    centers = np.unique((starts + ends) / 2)
    is_overlapping = np.diff(centers) < (lengths.max(initial=0) - 1) / 1.001
    midpoints = np.rint((centers[:-1] + centers[1:])[is_overlapping] / 2).astype(ends.dtype)
    edges = np.unique(np.concatenate([starts, ends, midpoints]))
    return edges, np.searchsorted(edges, starts), np.searchsorted(edges, ends)


def _create_classifications(class_names: Sequence[str], colors: Sequence[Color] | None) -> list[dict[str, Any]]:
    """QuPath's parser rejects a classification without a color."""
    colors = create_class_colors(len(class_names)) if colors is None else colors
    return [{"name": name, "color": list(map(int, color))} for name, color in zip(class_names, colors, strict=True)]


def _iter_box_rings(boxes: np.ndarray, bounds_offset: Sequence[int]) -> Iterable[list[list[tuple[float, float]]]]:
    for x, y, width, height in (np.asarray(boxes).reshape(-1, 4) - [*bounds_offset, 0, 0]).tolist():
        yield [[(x, y), (x + width, y), (x + width, y + height), (x, y + height), (x, y)]]


def _create_feature(geometry_type: str, coordinates: object, **properties: object) -> Feature:
    return {
        "type": "Feature",
        "geometry": {"type": geometry_type, "coordinates": coordinates},
        "properties": properties,
    }


def _write_features(file: BinaryIO, features: Iterable[Feature]) -> None:
    encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False)
    file.write(b'{"type":"FeatureCollection","features":[')
    for index, feature in enumerate(features):
        file.write((b",\n" if index else b"\n") + encoder.encode(feature).encode())
    file.write(b"\n]}\n")
