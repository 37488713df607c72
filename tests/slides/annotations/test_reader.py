import json
import sys

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from toy.annotations import create_feature, create_ring, write_features

from sawtk.errors import SawtkError
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import collect_class_names, read_annotations

SLIDE_SIZE = (1000, 800)
BOUNDS = (300, 200, 700, 600)
SQUARE = (10, 20, 100, 100)


@pytest.fixture
def read_features(tmp_path):
    def read(*features, bounds=None, name="a.geojson", **options):
        path = write_features(tmp_path / name, *features)
        return read_annotations(path, SLIDE_SIZE, bounds, AnnotationOptions(**options))

    return read


def get_areas(annotations):
    return {name: geometry.area for name, geometry in annotations.geometries.items()}


def create_geometry_feature(geometry_type, coordinates):
    return create_feature("Tumor") | {"geometry": {"type": geometry_type, "coordinates": coordinates}}


@pytest.mark.parametrize(
    ("members", "expected_name"),
    [
        ({"id": "PathAnnotationObject", "properties": {"classification": {"name": "T", "colorRGB": -3670016}}}, "T"),
        ({"properties": {"object_type": "annotation", "classification": {"name": "T", "colorRGB": -1}}}, "T"),
        ({"id": "8a7c-11", "properties": {"objectType": "annotation", "classification": {"name": " T "}}}, "T"),
        ({"properties": {"classification": {"names": ["T", "Positive"], "color": [1, 2, 3]}}}, "T: Positive"),
        ({"properties": {"classification": "Ne\u0301crose"}}, "N\u00e9crose"),
    ],
)
def test_geojson_reads_the_class_of_each_qupath_version(read_features, members, expected_name):
    assert get_areas(read_features(create_feature(None, SQUARE) | members)) == {expected_name: 10_000}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("is_list", [False, True])
def test_geojson_reads_a_bare_list_or_one_feature(tmp_path, is_list, encoding):
    feature = create_feature("N\u00e9crose", SQUARE)
    (tmp_path / "a.json").write_text(json.dumps([feature] if is_list else feature, ensure_ascii=False), encoding)
    assert get_areas(read_annotations(tmp_path / "a.json", SLIDE_SIZE)) == {"N\u00e9crose": 10_000}


def test_geojson_reads_holes_and_collections(read_features):
    members = [
        {"type": "MultiPolygon", "coordinates": [[create_ring(*SQUARE), create_ring(20, 30, 10, 10)]]},
        {"type": "Polygon", "coordinates": [[[*point, 0] for point in create_ring(500, 0, 10, 10)[:-1]]]},
        {"type": "Point", "coordinates": [1, 1]},
    ]
    feature = create_feature("Tumor") | {"geometry": {"type": "GeometryCollection", "geometries": members}}
    expected = (shapely.box(10, 20, 110, 120) - shapely.box(20, 30, 30, 40)) | shapely.box(500, 0, 510, 10)
    assert read_features(feature).geometries["Tumor"].equals(expected)


def test_geojson_counts_skipped_objects(read_features):
    annotations = read_features(
        create_geometry_feature("MultiPoint", [[1, 1]]),
        create_geometry_feature("LineString", [[1, 1], [5, 5]]),
        create_feature("Tumor", (5, 5, 0, 10)),
        create_feature(None, SQUARE),
        create_feature("Region*", SQUARE),
        create_feature("Tumor", SQUARE, objectType="cell"),
        create_feature("Tumor", SQUARE, objectType=None) | {"id": "PathDetectionObject"},
    )
    assert not annotations.geometries
    assert annotations.format_skipped_counts() == (
        "Region* objects: 1, detections, cells or tiles: 2, lines: 1, points: 1, shapes without area: 1, "
        "unclassified objects: 1"
    )


@pytest.mark.parametrize(
    ("ring", "expected_area"),
    [
        ([[0, 0], [100, 100], [100, 0], [0, 100]], 5000),
        # The outline encloses the square from (20, 20) to (80, 80) twice.
        ([[0, 0], [100, 0], [100, 100], [20, 100], [20, 20], [80, 20], [80, 80], [0, 80]], 9600),
    ],
)
def test_self_intersection_keeps_the_enclosed_area(read_features, ring, expected_area):
    assert get_areas(read_features(create_geometry_feature("Polygon", [ring]))) == {"Tumor": expected_area}


@pytest.mark.parametrize(("origin", "expected"), [("auto", (310, 220)), ("bounds", (310, 220)), ("image", (410, 320))])
def test_annotation_origin_selects_the_offset(read_features, origin, expected):
    box = (410, 320, 10, 10) if origin == "image" else SQUARE
    annotations = read_features(create_feature("Tumor", box), bounds=BOUNDS, annotation_origin=origin)
    assert annotations.geometries["Tumor"].bounds[:2] == expected


def test_nested_regions_are_cut_out_of_the_outer_region(read_features):
    features = [("Tumor", (40, 40, 10, 10)), ("Tumor", (0, 0, 100, 100)), ("Necrosis", (20, 20, 50, 50))]
    annotations = read_features(*(create_feature(*feature) for feature in features))
    assert get_areas(annotations) == {"Necrosis": 2400, "Tumor": 7600}
    assert annotations.conflicts.is_empty


@pytest.mark.parametrize(("x", "expected_conflict"), [(60, 4000), (0, 10_000), (100, 0)])
def test_overlap_without_nesting_is_a_conflict(read_features, x, expected_conflict):
    annotations = read_features(create_feature("A", (0, 0, 100, 100)), create_feature("B", (x, 0, 100, 100)))
    assert annotations.conflicts.area == expected_conflict
    assert get_areas(annotations) == dict.fromkeys("AB", 10_000 - expected_conflict)


def test_ignore_class_is_removed_from_the_classes(read_features):
    annotations = read_features(create_feature("A", (0, 0, 100, 100)), create_feature("Ignore*", (60, 0, 100, 100)))
    assert (get_areas(annotations), annotations.ignored.area, annotations.conflicts.area) == ({"A": 6000}, 10_000, 0)


def test_several_files_are_merged(tmp_path):
    first_path = write_features(tmp_path / "a.geojson", create_feature("A", (0, 0, 100, 100)))
    second_path = write_features(tmp_path / "a.json", create_feature("A", (50, 0, 100, 100)))
    assert get_areas(read_annotations([first_path, second_path], SLIDE_SIZE)) == {"A": 15_000}


def test_region_that_overhangs_the_edge_is_clipped(read_features):
    assert get_areas(read_features(create_feature("A", (-20, 0, 100, 100)))) == {"A": 8000}


@pytest.mark.parametrize("box", [(750, 10, 50, 50), (690, 10, 100, 50), (-200, 10, 50, 50), (0, 0, 7000, 6000)])
def test_region_outside_the_slide_is_rejected(read_features, box):
    with pytest.raises(SawtkError, match=r"a.geojson, feature 2 is outside the slide.*--annotation-origin"):
        read_features(create_feature("A", SQUARE), create_feature("A", box), bounds=BOUNDS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not valid JSON"),
        ('{"images": []}', "not a FeatureCollection"),
        ('[{"type": "Feature"}]', "feature 1 is malformed: it has no 'geometry'"),
        ('[{"geometry": {"type": "Polygon", "coordinates": [[[0, 0], [NaN, 1], [1, 1]]]}}]', "not a number"),
    ],
)
def test_malformed_geojson_names_the_cause(tmp_path, text, message):
    (tmp_path / "a.geojson").write_text(text)
    with pytest.raises(SawtkError, match=message):
        read_annotations(tmp_path / "a.geojson", SLIDE_SIZE)


@pytest.mark.parametrize(
    ("other_name", "message"),
    [("tumor", r"b.geojson, feature 1.* differ only in spelling"), ("Tumor?", "a note"), ("Unlabeled", "a marker")],
)
def test_class_names_are_checked_across_files(read_features, other_name, message):
    slides = [read_features(create_feature("Tumor", SQUARE))]
    slides.append(read_features(create_feature(other_name, SQUARE), name="b.geojson"))
    with pytest.raises(SawtkError, match=message):
        collect_class_names(slides)


def test_extra_classes_allows_a_name_like_a_marker(read_features):
    slides = [read_features(create_feature(name, SQUARE)) for name in ("Tumor", "NA")]
    assert collect_class_names(slides, ["NA"]) == ["NA", "Tumor"]


def test_missing_shapely_names_the_extra(read_features, monkeypatch):
    monkeypatch.setitem(sys.modules, "shapely", None)
    with pytest.raises(SawtkError, match=r"sawtk\[slides\]"):
        read_features()


RINGS = st.lists(st.tuples(st.integers(0, 30), st.integers(0, 30)), max_size=7)


@settings(max_examples=60)
@given(st.lists(st.tuples(st.sampled_from(["A", "B", "C", "Ignore*"]), st.lists(RINGS, max_size=2)), max_size=5))
def test_any_outlines_give_valid_disjoint_areas(tmp_path_factory, shapes):
    features = [
        create_feature(name) | {"geometry": {"type": "Polygon", "coordinates": rings}} for name, rings in shapes
    ]
    annotations = read_annotations(write_features(tmp_path_factory.getbasetemp() / "a.json", *features), SLIDE_SIZE)
    areas = [*annotations.geometries.values(), annotations.conflicts, annotations.ignored]
    assert shapely.is_valid(areas).all()
    assert shapely.union_all(areas).area == pytest.approx(shapely.area(areas).sum(), abs=1e-6)


JSON_VALUES = st.recursive(
    st.none() | st.floats() | st.integers() | st.sampled_from(["Polygon", "MultiPolygon", "GeometryCollection"]),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(st.sampled_from(["type", "name", "names"]), values),
    max_leaves=6,
)


@settings(max_examples=60)
@given(st.sampled_from(["type", "coordinates", "classification", "objectType", "childObjects"]), JSON_VALUES)
def test_any_member_value_is_read_or_names_the_feature(tmp_path_factory, key, value):
    feature = create_feature("A", SQUARE)
    feature["geometry" if key in feature["geometry"] else "properties"][key] = value
    try:
        annotations = read_annotations(write_features(tmp_path_factory.getbasetemp() / "a.json", feature), SLIDE_SIZE)
        is_reported = bool(annotations.geometries or annotations.skipped_counts)
    except SawtkError as error:
        is_reported = "a.json, feature 1" in str(error)
    assert is_reported
