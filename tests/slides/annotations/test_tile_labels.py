import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from toy.annotations import create_feature, write_features

from sawtk.errors import SawtkError
from sawtk.slides.annotations import coverage
from sawtk.slides.annotations.reader import read_annotations
from sawtk.slides.annotations.regions import create_polygon
from sawtk.slides.annotations.tile_labels import (
    CONFLICT,
    IGNORED,
    PARTIAL,
    UNANNOTATED,
    find_regions_without_tiles,
    label_tiles,
)

BOXES = np.array([(100 * column, 0, 100, 100) for column in range(7)])


@pytest.fixture
def annotations(tmp_path):
    spans = [("A", 0, 100), ("B", 125, 75), ("A", 200, 74), ("A", 400, 50), ("B", 450, 50), ("Ignore*", 500, 10)]
    spans += [("A", 600, 100), ("B", 600, 100)]
    features = [create_feature(name, (x, 0, width, 100)) for name, x, width in spans]
    return read_annotations(write_features(tmp_path / "a.geojson", *features), (700, 100))


@pytest.mark.parametrize(("min_label_fraction", "third_label"), [(0.75, PARTIAL), (0.5, 1)])
def test_label_tiles_distinguishes_the_tiles_without_a_class(annotations, min_label_fraction, third_label):
    labels = label_tiles(annotations, BOXES, ["B", "A"], min_label_fraction)
    assert labels.tolist() == [1, 0, third_label, UNANNOTATED, CONFLICT, IGNORED, CONFLICT]


def test_label_tiles_rejects_a_class_without_an_index(annotations):
    with pytest.raises(SawtkError, match="Unknown annotation class 'B'"):
        label_tiles(annotations, BOXES, ["A"])


def test_regions_without_tiles_are_listed(annotations):
    regions = find_regions_without_tiles(annotations, BOXES, label_tiles(annotations, BOXES, "AB"), "AB")
    assert [region.location.rpartition(" ")[2] for region in regions] == ["3", "4", "5", "7", "8"]


@settings(max_examples=60)
@given(st.lists(st.lists(st.tuples(*[st.integers(0, 40)] * 2), min_size=3, max_size=8), max_size=2), st.integers(0, 99))
def test_coverage_equals_the_area_of_the_intersection(rings, seed):
    geometry = create_polygon(rings)
    x, y, width, height = np.random.default_rng(seed).integers([-5, -5, 1, 1], [35, 35, 20, 20], (seed % 30, 4)).T
    expected = shapely.area(shapely.intersection(geometry, shapely.box(x, y, x + width, y + height))) / width / height
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(coverage, "_MAX_CELL_COUNT", 400)
        actual = coverage.compute_coverage(geometry, np.stack([x, y, width, height], axis=1))
    np.testing.assert_allclose(actual, expected, atol=1e-7)
