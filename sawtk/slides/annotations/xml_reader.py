"""Parses the XML annotations of ASAP, Aperio ImageScope and HALO."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from sawtk.errors import SawtkError, summarize_error
from sawtk.slides.annotations.overlaps import IGNORED_CLASS
from sawtk.slides.annotations.regions import ParsedFile, create_polygon, merge_areas

if TYPE_CHECKING:
    from shapely import Geometry

_ASAP_SKIPPED_TYPES = {"dot": "points", "pointset": "points", "measurement": "lines"}
# "None" is ASAP's default group. The format has no holes, so they are drawn in an exclusion group.
_ASAP_RESERVED_GROUPS = {"None": None, "Exclusion": IGNORED_CLASS, "exclusion": IGNORED_CLASS}
# Aperio has numbers and HALO has names.
_LAYER_SKIPPED_TYPES = {"3": "lines", "4": "lines", "5": "points", "ruler": "lines", "pin": "points"}
_ELLIPSE_TYPES = ("2", "ellipse")
_RECTANGLE_TYPES = ("1", "rectangle")
_ELLIPSE_VERTEX_COUNT = 128


def parse_xml(path: str, text: str) -> ParsedFile:
    root = _parse_document(path, text)
    parsed_file = ParsedFile()
    if root.tag not in ("ASAP_Annotations", "Annotations"):
        raise SawtkError(
            f"{path} has the root element <{root.tag}>, but ASAP's is <ASAP_Annotations>, and Aperio's and HALO's is "
            "<Annotations>. Export it in one of these formats or as QuPath GeoJSON, or leave the file out."
        )
    for number, element in enumerate(root.iter("Annotation"), 1):
        location = f"annotation {number}"
        try:
            if root.tag == "ASAP_Annotations" or element.find("Coordinates") is not None:
                _add_asap_annotation(parsed_file, element, location)
            else:
                _add_layer(parsed_file, element, location)
        except ValueError as error:
            raise SawtkError(f"{path}, {location} is malformed: {summarize_error(error)} Export it again.") from error
    return parsed_file


def _parse_document(path: str, text: str) -> Element:
    """Reject a document type declaration, which is the only way to define entities or to name external files."""

    def reject_doctype(*_: object) -> None:
        raise SawtkError(f"{path} has a DOCTYPE declaration, which annotation formats do not use. Remove it.")

    builder = TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = reject_doctype
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    try:
        parser.Parse(text.lstrip(), True)
    except (expat.ExpatError, ValueError) as error:
        raise SawtkError(f"{path} is not valid XML: {summarize_error(error)} Export it again.") from error
    return builder.close()


def _add_asap_annotation(parsed_file: ParsedFile, element: Element, location: str) -> None:
    shape_type = element.get("Type", "").lower()
    if shape_type in _ASAP_SKIPPED_TYPES:
        parsed_file.skipped_counts[_ASAP_SKIPPED_TYPES[shape_type]] += 1
        return
    coordinates = sorted(element.iter("Coordinate"), key=lambda coordinate: int(coordinate.get("Order", 0)))
    group = element.get("PartOfGroup", "")
    class_name = _ASAP_RESERVED_GROUPS.get(group, group)
    parsed_file.add_region(class_name, _create_shape(shape_type, coordinates), location)


def _add_layer(parsed_file: ParsedFile, layer: Element, location: str) -> None:
    """Add the regions of an Aperio or HALO layer. Their class is the layer's Name, or else their own Text."""
    shapes = []
    negative_areas = []
    for number, region in enumerate(layer.iterfind("Regions/Region"), 1):
        shape_type = region.get("Type", "").lower()
        if shape_type in _LAYER_SKIPPED_TYPES:
            parsed_file.skipped_counts[_LAYER_SKIPPED_TYPES[shape_type]] += 1
            continue
        area = _create_shape(shape_type, [*region.iterfind("Vertices/Vertex"), *region.iterfind("Vertices/V")])
        if region.get("NegativeROA", "0").lower() in ("1", "true"):
            negative_areas.append(area)
        else:
            shapes.append((layer.get("Name", "").strip() or region.get("Text"), area, f"{location}, region {number}"))
    for class_name, area, region_location in shapes:
        # A region inside a larger negative region is an island in that hole.
        holes = [hole for hole in negative_areas if not hole.contains_properly(area)]
        parsed_file.add_region(class_name, area.difference(merge_areas(holes)) if holes else area, region_location)


def _create_shape(shape_type: str, vertices: Iterable[Element]) -> Geometry:
    # Some locales write decimal commas.
    points = np.array([[float(vertex.get(axis, "").replace(",", ".")) for axis in "XY"] for vertex in vertices])
    if len(points) == 2 and np.isfinite(points).all():  # Opposite corners of the bounding box.
        if shape_type in _ELLIPSE_TYPES:
            angles = np.linspace(0, 2 * np.pi, _ELLIPSE_VERTEX_COUNT, endpoint=False)
            points = points.mean(axis=0) + np.stack([np.cos(angles), np.sin(angles)], 1) * np.ptp(points, axis=0) / 2
        elif shape_type in _RECTANGLE_TYPES:
            points = np.stack([points[[0, 1, 1, 0], 0], points[[0, 0, 1, 1], 1]], axis=1)
    return create_polygon([points])
