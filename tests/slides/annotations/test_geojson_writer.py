import io
import json
import sys

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from sawtk.slides.annotations.geojson_writer import write_class_geojson, write_region_geojson, write_tile_geojson


def export_features(write_geojson, *arguments, **options):
    file = io.BytesIO()
    write_geojson(file, *arguments, **options)
    return json.loads(file.getvalue())["features"]


def get_shapes(features):
    return {item["properties"]["classification"]["name"]: shapely.geometry.shape(item["geometry"]) for item in features}


@settings(max_examples=60)
@given(arrays(int, (6, 7), elements=st.integers(-1, 1), fill=st.nothing()))
def test_class_polygons_are_valid_and_equal_the_union_of_their_tiles(label_map):
    y, x = 10 * np.indices(label_map.shape).reshape(2, -1)
    boxes = np.stack([x + 500, y + 300, 0 * x + 10, 0 * x + 10], axis=1)
    labels = label_map.ravel()
    shapes = get_shapes(export_features(write_class_geojson, boxes, labels, ["0", "1"], bounds_offset=(500, 300)))
    assert set(map(int, shapes)) == set(labels) - {-1}
    for name, shape in shapes.items():
        assert shape.is_valid
        assert shape.equals(shapely.union_all(shapely.box(x, y, x + 10, y + 10)[labels == int(name)]))


def test_class_feature_has_the_members_that_qupath_needs(monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    name = 'a "\u00e9"'
    (feature,) = export_features(write_class_geojson, [[0, 0, 9, 9]], [0], [name], colors=[np.uint8([1, 2, 3])])
    assert feature["properties"] == {"objectType": "annotation", "classification": {"name": name, "color": [1, 2, 3]}}
    ((ring,),) = feature["geometry"]["coordinates"]
    assert (feature["geometry"]["type"], len(ring), ring[0]) == ("MultiPolygon", 5, ring[-1])


@pytest.mark.parametrize(("step", "width"), [(224.4, 224), (224.6, 225)])
def test_rounded_origins_leave_no_gaps(step, width):
    boxes = [(round(step * column), 0, width, width) for column in range(9)]
    shape = get_shapes(export_features(write_class_geojson, boxes, [0] * 9, ["A"]))["A"]
    assert shape.equals(shapely.box(0, 0, boxes[-1][0] + width, width))


def test_overlapping_tiles_are_divided_between_their_centers():
    shapes = get_shapes(export_features(write_class_geojson, [(0, 0, 100, 100), (50, 0, 100, 100)], [0, 1], "AB"))
    assert {name: shape.bounds for name, shape in shapes.items()} == {"A": (0, 0, 75, 100), "B": (75, 0, 150, 100)}


def test_no_tiles_give_an_empty_collection():
    assert export_features(write_class_geojson, np.empty((0, 4), int), np.empty(0, int), "AB") == []


def test_tile_objects_have_their_probabilities():
    arguments = ([(10, 20, 5, 5), (15, 20, 5, 5)], [1, -1], "AB", np.float32([[0.25, 0.75], [np.nan, np.nan]]))
    features = export_features(write_tile_geojson, *arguments, bounds_offset=(10, 10), colors=[(0, 0, 0), (1, 2, 3)])
    assert shapely.geometry.shape(features[0]["geometry"]).bounds == (0, 10, 5, 15)
    assert [feature["properties"] for feature in features] == [
        {
            "objectType": "tile",
            "classification": {"name": "B", "color": [1, 2, 3]},
            "measurements": {"A": 0.25, "B": 0.75},
        },
        {"objectType": "tile", "measurements": {}},
    ]


def test_regions_to_annotate_are_unclassified():
    (feature,) = export_features(write_region_geojson, [(10, 20, 5, 5)], ["region 1"])
    assert feature["properties"] == {"objectType": "annotation", "name": "region 1"}
