"""Reads the annotation files of one slide, and checks the class names of all slides."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.listings.labels import LabelOccurrence, check_labels, normalize_name
from sawtk.files.listings.list_file import read_list_text
from sawtk.slides.annotations.geojson_reader import parse_geojson
from sawtk.slides.annotations.mask_reader import parse_mask
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.overlaps import IGNORED_CLASS, resolve_overlaps
from sawtk.slides.annotations.regions import Annotations, ParsedFile, Region, get_polygons, import_shapely
from sawtk.slides.annotations.xml_reader import parse_xml
from sawtk.slides.file_names import MASK_SUFFIXES, XML_SUFFIXES

# QuPath's class for an area to work in. Its other classes that end in "*" mark areas to ignore.
_CONTAINER_CLASS = "Region*"
# The labels of a class map that are not classes. An edited map must not teach them to the next model.
_RESERVED_MAP_LABELS = ("(uncertain)", "(unknown)")
# An outline drawn around tissue at the edge, or a tile that overhangs it, is clipped.
MIN_INSIDE_FRACTION = 0.5


def read_annotations(
    paths: str | Path | Iterable[str | Path],
    slide_size: Sequence[int],
    bounds: Sequence[int] | None = None,
    options: AnnotationOptions | None = None,
) -> Annotations:
    """Read all annotation files of one slide.

    Args:
        slide_size: The width and height of the whole image at level 0.
        bounds: The x, y, width and height of the scanned region. None means the whole image.
    """
    shapely = import_shapely()
    options = options or AnnotationOptions()
    image_box = (0, 0, *slide_size)
    bounds = tuple(bounds or image_box)
    regions = []
    skipped_counts: Counter[str] = Counter()
    for path in map(str, [paths] if isinstance(paths, str | Path) else paths):
        parsed_file, origin = _parse_file(path, image_box, bounds, options)
        skipped_counts += parsed_file.skipped_counts
        for class_name, geometry, location, mask_path in parsed_file.regions:
            name = normalize_name(class_name) or class_name
            if name in (_CONTAINER_CLASS, *_RESERVED_MAP_LABELS):
                skipped_counts[f"{name} objects"] += 1
                continue
            if name.endswith("*"):
                skipped_counts["ignored regions"] += 1
            region = Region(
                IGNORED_CLASS if name.endswith("*") else name,
                shapely.transform(geometry, lambda points, origin=origin: points + np.array(origin)),
                f"{path}, {location}",
                mask_path,
            )
            regions += _clip_to_image(region, slide_size, bounds)
    label_locations = {region.class_name: region.location for region in reversed(regions)}
    annotations = resolve_overlaps(regions)
    label_locations = {name: label_locations[name] for name in annotations.geometries}
    return replace(annotations, label_locations=label_locations, skipped_counts=skipped_counts)


def collect_class_names(
    annotations: Iterable[Annotations], extra_classes: Collection[str] = (), model_classes: Collection[str] = ()
) -> list[str]:
    """Return the sorted classes of all slides. Reject "Tumor" beside "tumor", and notes such as "tumor?".

    The spellings are also compared with `model_classes`.
    """
    occurrences = [
        LabelOccurrence(name, "list", location)
        for item in annotations
        for name, location in item.label_locations.items()
    ]
    model_occurrences = [LabelOccurrence(name, "list", "a class of the model") for name in model_classes]
    missing_markers = check_labels(model_occurrences + occurrences, {*extra_classes, *model_classes})
    for name, _, location in occurrences:
        if name in missing_markers:
            raise SawtkError(
                f"{location}: the class {name!r} looks like a marker of a missing label. "
                "Remove the region's class or, if it is a class, name it in --extra-classes."
            )
    return sorted({occurrence.label for occurrence in occurrences})


def _parse_file(
    path: str, image_box: Sequence[int], bounds: Sequence[int], options: AnnotationOptions
) -> tuple[ParsedFile, Sequence[int]]:
    """Return the file's regions, and the position of its origin in the image."""
    if path.lower().endswith(MASK_SUFFIXES):
        return parse_mask(path, image_box, bounds, options), (0, 0)
    is_xml = path.lower().endswith(XML_SUFFIXES)
    uses_bounds = options.annotation_origin == "bounds" or (options.annotation_origin == "auto" and not is_xml)
    parse_text = parse_xml if is_xml else parse_geojson
    return parse_text(path, read_list_text(path).lstrip("\ufeff")), bounds[:2] if uses_bounds else (0, 0)


def _clip_to_image(region: Region, slide_size: Sequence[int], bounds: Sequence[int]) -> list[Region]:
    """Return the polygons of `region` inside the image. Raise `SawtkError` if it is outside the scanned region."""
    shapely = import_shapely()
    x, y, width, height = bounds
    geometry = region.geometry
    scanned_box = shapely.box(x, y, x + width, y + height)
    if not scanned_box.covers(geometry.envelope):
        if geometry.intersection(scanned_box).area < MIN_INSIDE_FRACTION * geometry.area:
            left, top, right, bottom = geometry.bounds
            origin_remedy = ", and set --annotation-origin to bounds or image" if x or y else ""
            raise SawtkError(
                f"{region.location} is outside the slide: it spans x {left:.0f} to {right:.0f} and y {top:.0f} to "
                f"{bottom:.0f}, but the slide spans x {x} to {x + width} and y {y} to {y + height}. "
                f"Check that the file belongs to this slide and is in full-resolution pixels{origin_remedy}."
            )
        geometry = geometry.intersection(shapely.box(0, 0, *slide_size))
    return [region._replace(geometry=polygon) for polygon in get_polygons(geometry)]
