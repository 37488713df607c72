"""Labels tiles by the fraction that each class covers.

`boxes` is a [tile_count, 4] array of x, y, width and height in level-0 pixels.
"""

from collections.abc import Sequence

import numpy as np

from sawtk.errors import make_unknown_name_error
from sawtk.slides.annotations.coverage import compute_coverage
from sawtk.slides.annotations.regions import Annotations, Region, import_shapely

# The labels of tiles without a class.
UNANNOTATED = -1  # No annotation overlaps the tile.
PARTIAL = -2  # One class overlaps it, but covers too little.
CONFLICT = -3  # Several classes overlap it, and not exactly one covers enough.
IGNORED = -4  # An exclusion class overlaps it, and no class covers enough.

_FRACTION_TOLERANCE = 1e-6


def label_tiles(
    annotations: Annotations, boxes: np.ndarray, class_names: Sequence[str], min_label_fraction: float = 0.75
) -> np.ndarray:
    """Return each tile's index in `class_names`, or UNANNOTATED, PARTIAL, CONFLICT or IGNORED."""
    labels = np.full(len(boxes), UNANNOTATED, np.int64)
    overlap_counts = np.zeros(len(boxes), np.int32)
    cover_counts = np.zeros(len(boxes), np.int32)
    for name, geometry in annotations.geometries.items():
        if name not in class_names:
            raise make_unknown_name_error("annotation class", name, class_names)
        fractions = compute_coverage(geometry, boxes)
        overlaps_tile = fractions > _FRACTION_TOLERANCE
        covers_tile = overlaps_tile & (fractions >= min_label_fraction - _FRACTION_TOLERANCE)
        overlap_counts += overlaps_tile
        cover_counts += covers_tile
        labels[covers_tile] = list(class_names).index(name)
    has_no_class = cover_counts != 1
    has_conflict = (overlap_counts > 1) | (compute_coverage(annotations.conflicts, boxes) > _FRACTION_TOLERANCE)
    labels[has_no_class & (overlap_counts > 0)] = PARTIAL
    labels[has_no_class & has_conflict] = CONFLICT
    labels[has_no_class & (compute_coverage(annotations.ignored, boxes) > _FRACTION_TOLERANCE)] = IGNORED
    return labels


def find_regions_without_tiles(
    annotations: Annotations, boxes: np.ndarray, labels: np.ndarray, class_names: Sequence[str]
) -> list[Region]:
    """Return the regions that overlap no tile of their class, usually because they are smaller than a tile."""
    shapely = import_shapely()
    tile_indices = np.flatnonzero(labels >= 0)
    x, y, width, height = np.asarray(boxes, np.float64).reshape(-1, 4)[tile_indices].T
    tree = shapely.STRtree(shapely.box(x + 0.5, y + 0.5, x + width - 0.5, y + height - 0.5))
    polygons = np.array([region.geometry for region in annotations.regions], object)
    region_indices, matches = tree.query(polygons, predicate="intersects")
    pairs = set(zip(region_indices.tolist(), labels[tile_indices[matches]].tolist(), strict=True))
    return [
        region
        for index, region in enumerate(annotations.regions)
        if (index, list(class_names).index(region.class_name)) not in pairs
    ]
