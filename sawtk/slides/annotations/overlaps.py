"""Resolves the overlaps between regions of different classes."""

from collections.abc import Sequence

import numpy as np

from sawtk.slides.annotations.regions import Annotations, Region, import_shapely, merge_areas

IGNORED_CLASS = "Ignore*"
# A region is nested if this fraction of it is inside the other, and less than this fraction of the other is inside it.
# The tolerance is for outlines that were drawn along the outer region's boundary.
NESTED_FRACTION = 0.9


def resolve_overlaps(regions: Sequence[Region]) -> Annotations:
    """Return disjoint classes. Each of `regions` must be one valid polygon.

    A nested region is cut out of the region around it. Any other overlap of two classes is a conflict, except that
    `IGNORED_CLASS` has precedence.
    """
    shapely = import_shapely()
    names = np.array([region.class_name for region in regions], object)
    polygons = np.array([region.geometry for region in regions], object)
    areas = shapely.area(polygons)
    first, second = shapely.STRtree(polygons).query(polygons)
    masks = np.array([region.mask_path or index for index, region in enumerate(regions)], object)
    is_candidate = (first < second) & (names[first] != names[second]) & (masks[first] != masks[second])
    outer = np.where(areas[first] >= areas[second], first, second)[is_candidate]
    inner = (first + second)[is_candidate] - outer
    # The prepared predicates are much faster than an intersection, and decide most pairs.
    shapely.prepare(polygons)
    is_candidate = shapely.intersects(polygons[outer], polygons[inner])
    outer = outer[is_candidate]
    inner = inner[is_candidate]
    is_crossing = ~shapely.contains_properly(polygons[outer], polygons[inner])
    shared_areas = areas[inner]
    shared_areas[is_crossing] = shapely.area(
        shapely.intersection(polygons[outer[is_crossing]], polygons[inner[is_crossing]])
    )
    is_nested = (shared_areas >= NESTED_FRACTION * areas[inner]) & (shared_areas < NESTED_FRACTION * areas[outer])
    remainders = polygons.copy()
    for index in np.unique(outer[is_nested]):
        remainders[index] = polygons[index].difference(merge_areas(polygons[inner[is_nested & (outer == index)]]))
    is_conflict = ~is_nested & (shared_areas > 0)
    overlaps = merge_areas(shapely.intersection(remainders[outer[is_conflict]], remainders[inner[is_conflict]]))
    ignored = merge_areas(remainders[names == IGNORED_CLASS])
    geometries = {
        name: merge_areas(remainders[[region.class_name == name for region in regions]]).difference(overlaps)
        for name in sorted(set(names) - {IGNORED_CLASS})
    }
    class_regions = [region for region in regions if region.class_name != IGNORED_CLASS]
    return Annotations(geometries, overlaps.difference(ignored), ignored, class_regions)
