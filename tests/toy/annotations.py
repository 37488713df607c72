"""Writes annotation files as QuPath does."""

import json


def create_ring(x, y, width, height):
    return [[x, y], [x + width, y], [x + width, y + height], [x, y + height], [x, y]]


def create_feature(class_name, *boxes, **properties):
    """Return a polygon whose shell is the first of `boxes`, and whose holes are the others."""
    classification = {"classification": {"name": class_name, "color": [200, 0, 0]}} if class_name else {}
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": [create_ring(*box) for box in boxes]},
        "properties": {"objectType": "annotation", **classification, **properties},
    }


def write_features(path, *features):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path
