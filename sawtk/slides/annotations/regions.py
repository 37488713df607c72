"""The types that the parsers and `reader` return, and the construction of valid polygons."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from sawtk.errors import SawtkError

if TYPE_CHECKING:
    from shapely import Geometry

# Far above any image, and low enough that areas and intersections do not overflow.
_MAX_COORDINATE = 1e12


class Region(NamedTuple):
    """One annotated area.

    Attributes:
        location: Identifies it in its file, such as "feature 3".
        mask_path: The mask that it was traced from, if any. The regions of one mask cannot overlap.
    """

    class_name: str
    geometry: Geometry
    location: str
    mask_path: str | None = None


@dataclass
class ParsedFile:
    """The regions of one file, in the file's own coordinates, and the number of other objects by kind."""

    regions: list[Region] = field(default_factory=list)
    skipped_counts: Counter[str] = field(default_factory=Counter)

    def add_region(self, class_name: str | None, geometry: Geometry, location: str) -> None:
        if geometry.is_empty:
            self.skipped_counts["shapes without area"] += 1
        elif class_name is None or not class_name.strip():
            self.skipped_counts["unclassified objects"] += 1
        else:
            self.regions.append(Region(class_name, geometry, location))


@dataclass
class Annotations:
    """The annotations of one slide, as Shapely geometries in level-0 pixels, clipped to the image.

    Args:
        geometries: The area of each class, sorted by name. The classes, `conflicts` and `ignored` are disjoint.
        conflicts: The area that has two classes, where neither region is nested in the other.
        ignored: The area of exclusion classes such as QuPath's "Ignore*".
        regions: Each polygon of a class as it was drawn.
        label_locations: The file and object where each class first occurs.
        skipped_counts: The number of objects that were not read, by kind, such as "points".
    """

    geometries: dict[str, Geometry]
    conflicts: Geometry
    ignored: Geometry
    regions: list[Region] = field(default_factory=list)
    label_locations: dict[str, str] = field(default_factory=dict)
    skipped_counts: Counter[str] = field(default_factory=Counter)

    def format_skipped_counts(self) -> str:
        """Return text such as "points: 2, unclassified objects: 1", which is empty if nothing was skipped."""
        return ", ".join(f"{kind}: {count}" for kind, count in sorted(self.skipped_counts.items()))


def import_shapely() -> Any:
    try:
        import shapely
    except ImportError as error:
        raise SawtkError("Reading annotations needs Shapely. Run: pip install 'sawtk[slides]'") from error
    return shapely


def create_polygon(rings: Sequence[Any]) -> Geometry:
    """Return the valid area of a shell and its holes. Raise ValueError or TypeError for malformed coordinates."""
    shapely = import_shapely()
    areas = []
    for ring in rings:
        points = np.array([point[:2] for point in ring], np.float64).reshape(len(ring), 2)
        if not (np.abs(points) < _MAX_COORDINATE).all():
            raise ValueError(f"a coordinate is not a number below {_MAX_COORDINATE:g}")
        area = shapely.polygons(points) if len(points) >= 3 else shapely.Polygon()
        # The default method makes a hole of the area that a freehand outline encloses twice.
        areas.append(area if area.is_valid else shapely.make_valid(area, method="structure", keep_collapsed=False))
    if len(areas) < 2:
        return areas[0] if areas else shapely.Polygon()
    return areas[0].difference(merge_areas(areas[1:]))


def get_polygons(geometries: Geometry | Iterable[Geometry]) -> np.ndarray:
    """Return the polygons in `geometries`, without the points and lines that an intersection can produce."""
    shapely = import_shapely()
    parts = shapely.get_parts(shapely.get_parts(geometries))
    return parts[shapely.area(parts) > 0]


def merge_areas(geometries: Geometry | Iterable[Geometry]) -> Geometry:
    """Return the union of the polygons in `geometries`."""
    shapely = import_shapely()
    polygons = get_polygons(geometries)
    if len(polygons) == 1:
        return polygons[0]
    combined = shapely.MultiPolygon(list(polygons))
    return combined if combined.is_valid else shapely.union_all(polygons)
