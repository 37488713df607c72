"""Parses the GeoJSON of QuPath 0.2 and later."""

import json
from collections.abc import Iterator
from typing import Any

from sawtk.errors import SawtkError, summarize_error
from sawtk.slides.annotations.regions import ParsedFile, create_polygon, merge_areas

_SKIPPED_GEOMETRY_KINDS = {"Point": "points", "MultiPoint": "points", "LineString": "lines", "MultiLineString": "lines"}
_LEGACY_OBJECT_TYPES = {
    "PathAnnotationObject": "annotation",
    "PathDetectionObject": "detection",
    "PathCellObject": "cell",
    "PathTileObject": "tile",
    "PathRootObject": "root",
    "TMACoreObject": "tmaCore",
}
_REMEDY = "Export it again with QuPath's File > Export objects as GeoJSON."


def parse_geojson(path: str, text: str) -> ParsedFile:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise SawtkError(f"{path} is not valid JSON: {summarize_error(error)} {_REMEDY}") from error
    features = document
    if isinstance(document, dict):
        features = [document] if document.get("type") == "Feature" else document.get("features")
    if not isinstance(features, list):
        raise SawtkError(f"{path} is not a FeatureCollection, a Feature or a list of features. {_REMEDY}")
    parsed_file = ParsedFile()
    for number, feature in enumerate(features, 1):
        try:
            _add_feature(parsed_file, feature, f"feature {number}")
        except (AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError) as error:
            cause = f"it has no {error}." if isinstance(error, KeyError) else summarize_error(error)
            raise SawtkError(f"{path}, feature {number} is malformed: {cause} {_REMEDY}") from error
    return parsed_file


def _add_feature(parsed_file: ParsedFile, feature: dict[str, Any], location: str) -> None:
    properties = feature.get("properties") or {}
    object_type = properties.get("objectType") or properties.get("object_type")
    object_type = object_type or _LEGACY_OBJECT_TYPES.get(str(feature.get("id")), "annotation")
    if object_type.lower() != "annotation":
        parsed_file.skipped_counts["detections, cells or tiles"] += 1
    else:
        polygons = []
        for geometry in _iter_geometries(feature["geometry"]):
            if geometry["type"] in _SKIPPED_GEOMETRY_KINDS:
                parsed_file.skipped_counts[_SKIPPED_GEOMETRY_KINDS[geometry["type"]]] += 1
            elif geometry["type"] == "Polygon":
                polygons.append(create_polygon(geometry["coordinates"]))
            elif geometry["type"] == "MultiPolygon":
                polygons.extend(map(create_polygon, geometry["coordinates"]))
            else:
                raise ValueError(f"the geometry type {geometry['type']!r} is unknown")
        if polygons:
            parsed_file.add_region(_get_class_name(properties.get("classification")), merge_areas(polygons), location)
    # QuPath includes these when it serializes a hierarchy.
    for child in properties.get("childObjects") or ():
        _add_feature(parsed_file, child, location)


def _iter_geometries(geometry: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    if geometry is None:
        yield {"type": "Polygon", "coordinates": []}
    elif geometry["type"] == "GeometryCollection":
        for member in geometry["geometries"]:
            yield from _iter_geometries(member)
    else:
        yield geometry


def _get_class_name(classification: Any) -> str | None:
    if isinstance(classification, dict):
        classification = classification.get("names") or classification.get("name")
    if isinstance(classification, list):
        return ": ".join(classification)
    if classification is None or type(classification) in (str, int):
        return None if classification is None else str(classification)
    raise ValueError(f"the classification {classification!r} is not a name")
