"""Traces the exact outlines of the cells of a grid, as valid polygons with holes."""

import contourpy
import numpy as np

# The x and y of each vertex.
Ring = list[tuple[float, float]]
# A shell followed by its holes. The last vertex of each ring equals the first.
PolygonRings = list[Ring]


def trace_outlines(mask: np.ndarray, x_edges: np.ndarray, y_edges: np.ndarray) -> list[PolygonRings]:
    """Return one polygon per 4-connected component of the boolean `mask`.

    The cell `mask[row, column]` spans `x_edges[column : column + 2]` and `y_edges[row : row + 2]`.
    """
    if not mask.any():
        return []
    # Equal neighboring rows and columns are merged, so that the time follows the detail of the mask, not its size.
    mask, y_edges = _merge_equal_rows(mask, y_edges)
    transposed_mask, x_edges = _merge_equal_rows(mask.T, x_edges)
    # A contour at 0.75 runs a quarter of a cell inside the centers of the boundary cells, and separates diagonal
    # neighbors. With each cell doubled, rounding moves its vertices to the cell edges.
    samples = np.pad(transposed_mask.T.repeat(2, axis=0).repeat(2, axis=1), 1)
    generator = contourpy.contour_generator(z=samples, name="serial", fill_type="ChunkCombinedOffsetOffset")
    points, ring_offsets, polygon_offsets = (np.asarray(chunks[0]) for chunks in generator.filled(0.75, 2))
    corners = np.rint((points - 0.5) / 2).astype(np.int64)
    ring_indices = np.repeat(np.arange(len(ring_offsets) - 1), np.diff(ring_offsets))
    corners, ring_indices = _remove_redundant_vertices(corners, ring_indices)
    vertices = list(map(tuple, np.stack([x_edges[corners[:, 0]], y_edges[corners[:, 1]]], axis=1).tolist()))
    starts = np.searchsorted(ring_indices, np.arange(len(ring_offsets))).tolist()
    polygons = []
    for first, last in zip(polygon_offsets[:-1].tolist(), polygon_offsets[1:].tolist(), strict=True):
        rings = [
            ring for index in range(first, last) for ring in _split_ring(vertices[starts[index] : starts[index + 1]])
        ]
        if len(rings) > 1:  # The shell has the smallest vertex; a hole can share only a vertex that is not extreme.
            rings.insert(0, rings.pop(min(range(len(rings)), key=lambda index: min(rings[index]))))
        polygons.append(rings)
    return polygons


def _merge_equal_rows(mask: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    starts = np.flatnonzero(np.r_[True, (mask[1:] != mask[:-1]).any(axis=1)])
    return mask[starts], np.asarray(edges)[np.r_[starts, len(mask)]]


def _remove_redundant_vertices(corners: np.ndarray, ring_indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Remove repeated vertices, those on a straight line, and the closing vertex of each ring."""
    is_kept = (corners[:-1] != corners[1:]).any(axis=1) & (ring_indices[:-1] == ring_indices[1:])
    corners = corners[:-1][is_kept]
    ring_indices = ring_indices[:-1][is_kept]
    is_first = np.r_[True, ring_indices[1:] != ring_indices[:-1]]
    is_last = np.roll(is_first, -1)
    previous_corners = np.roll(corners, 1, axis=0)
    previous_corners[is_first] = corners[is_last]
    next_corners = np.roll(corners, -1, axis=0)
    next_corners[is_last] = corners[is_first]
    is_turn = (previous_corners != next_corners).all(axis=1)
    return corners[is_turn], ring_indices[is_turn]


def _split_ring(vertices: Ring) -> list[Ring]:
    """Return closed rings that do not touch themselves, which the geometry libraries of QuPath and Shapely require."""
    rings = []
    path: dict[tuple[float, float], None] = {}
    for vertex in [*vertices, vertices[0]]:
        if vertex in path:
            loop = [vertex, path.popitem()[0]]
            while loop[-1] != vertex:
                loop.append(path.popitem()[0])
            rings.append(loop[::-1])
        path[vertex] = None
    return rings
