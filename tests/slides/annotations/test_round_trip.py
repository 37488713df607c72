"""Exports of a slide with a bounds offset, as QuPath shows them and as they are read back."""

import json

import numpy as np
import openslide
import pytest
import shapely
from toy.annotations import create_feature, write_features
from toy.slides import PINK, PURPLE, make_tissue, write_offset_slide

from sawtk.files.atomic import atomic_write
from sawtk.slides.annotations.geojson_writer import write_class_geojson, write_region_geojson
from sawtk.slides.annotations.reader import read_annotations
from sawtk.slides.annotations.tile_labels import label_tiles
from sawtk.slides.grid import create_grid
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import open_slide

CLASSES = ["pink", "purple"]
PURPLE_BOX = (128, 64, 128, 64)


@pytest.fixture
def slide(tmp_path):
    pixels = make_tissue(384, 256, [((0, 0, 384, 256), PINK), (PURPLE_BOX, PURPLE)])
    with open_slide(write_offset_slide(tmp_path / "a.scn", pixels), TileOptions(tile_size=32, target_mpp=1)) as slide:
        yield slide


def export_class_map(slide, path, class_names=CLASSES):
    """Label the tiles by their color, and return the boxes, the labels and the exported features."""
    boxes = create_grid(slide).get_boxes()
    labels = np.array([int(slide.read_tile(box)[..., 0].mean() < 170) for box in boxes])
    with atomic_write(path) as file:
        write_class_geojson(file, boxes, labels, class_names, bounds_offset=slide.origin)
    return boxes, labels, json.loads(path.read_text())["features"]


def test_pixels_under_an_exported_polygon_have_its_class(slide, tmp_path):
    *_, features = export_class_map(slide, tmp_path / "a.geojson")
    with openslide.OpenSlide(slide.path) as reference:  # QuPath's image starts at the bounds offset.
        origin = [int(reference.properties[f"openslide.bounds-{axis}"]) for axis in "xy"]
        pixels = np.asarray(reference.read_region(origin, 0, (384, 256)))[..., :3].astype(int)
    assert origin == [320, 192]
    y, x = np.indices(pixels.shape[:2]) + 0.5
    for feature, color in zip(features, (PINK, PURPLE), strict=True):
        is_inside = shapely.contains_xy(shapely.geometry.shape(feature["geometry"]), x, y)
        np.testing.assert_array_equal(is_inside, (abs(pixels - color) <= 12).all(2))


def test_edited_class_map_labels_the_same_tiles(slide, tmp_path):
    boxes, labels, features = export_class_map(slide, tmp_path / "a.geojson")
    path = write_features(tmp_path / "a.geojson", *features, create_feature("purple", (320, 192, 64, 64)))
    labels[-1] = 1
    np.testing.assert_array_equal(label_tiles(read_annotations(path, slide.size, slide.bounds), boxes, CLASSES), labels)


def test_uncertain_area_of_a_class_map_is_not_a_class(slide, tmp_path):
    export_class_map(slide, tmp_path / "a.geojson", ["pink", "(uncertain)"])
    assert list(read_annotations(tmp_path / "a.geojson", slide.size, slide.bounds).geometries) == ["pink"]


def test_region_to_annotate_is_read_once_it_has_a_class(slide, tmp_path):
    path = tmp_path / "a.geojson"
    boxes = np.array([PURPLE_BOX, (0, 0, 64, 64)]) + np.array([*slide.origin, 0, 0])
    with atomic_write(path) as file:
        write_region_geojson(file, boxes, ["first", "second"], bounds_offset=slide.origin)
    features = json.loads(path.read_text())["features"]
    features[0]["properties"]["classification"] = {"name": "purple", "color": [1, 2, 3]}
    annotations = read_annotations(write_features(path, *features), slide.size, slide.bounds)
    left, top, right, bottom = annotations.geometries["purple"].bounds
    assert abs(slide.read_region((left, top, right - left, bottom - top)).astype(int) - PURPLE).max() <= 12
    assert annotations.skipped_counts == {"unclassified objects": 1}
