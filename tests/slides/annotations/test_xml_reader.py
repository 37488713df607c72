import math

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from toy.annotations import create_ring

from sawtk.errors import SawtkError
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import read_annotations
from sawtk.slides.annotations.xml_reader import parse_xml


@pytest.fixture
def read_xml(tmp_path):
    def read(text, bounds=None, **options):
        (tmp_path / "a.xml").write_text(text)
        return read_annotations(tmp_path / "a.xml", (1000, 800), bounds, AnnotationOptions(**options))

    return read


def format_asap(*shapes):
    elements = "".join(
        f'<Annotation Type="{shape_type}" PartOfGroup="{group}"><Coordinates>'
        + "".join(f'<Coordinate Order="{order}" X="{x}" Y="{y}"/>' for order, (x, y) in enumerate(points))
        + "</Coordinates></Annotation>"
        for shape_type, group, points in shapes
    )
    return f'<?xml version="1.0"?><ASAP_Annotations><Annotations>{elements}</Annotations></ASAP_Annotations>'


def format_layer(name, *regions, vertex_tag="Vertex"):
    elements = "".join(
        f"<Region {attributes}><Vertices>"
        + "".join(f'<{vertex_tag} X="{x}" Y="{y}"/>' for x, y in points)
        + "</Vertices></Region>"
        for attributes, points in regions
    )
    return f'<Annotation Name="{name}"><Regions>{elements}</Regions></Annotation>'


def test_asap_reads_areas_with_decimal_commas(read_xml):
    annotations = read_xml(
        format_asap(
            ("Spline", "Tumor", create_ring(0, 0, 100, 100)),
            ("Rectangle", "Fat &amp; stroma", [("200,5", 0), (300, 0), (300, 10), ("200,5", 10)]),
            ("Polygon", "Exclusion", create_ring(10, 10, 10, 10)),
            ("Polygon", "None", create_ring(500, 0, 100, 100)),
            ("PointSet", "Tumor", create_ring(500, 0, 100, 100)),
        )
    )
    assert {name: area.area for name, area in annotations.geometries.items()} == {"Fat & stroma": 995, "Tumor": 9900}
    assert annotations.skipped_counts == {"points": 1, "unclassified objects": 1, "ignored regions": 1}


@pytest.mark.parametrize(("origin", "expected"), [("auto", (100, 100)), ("bounds", (150, 120))])
def test_xml_origin_is_the_whole_image_by_default(read_xml, origin, expected):
    text = format_asap(("Polygon", "A", create_ring(100, 100, 10, 10)))
    assert read_xml(text, (50, 20, 900, 700), annotation_origin=origin).geometries["A"].bounds[:2] == expected


@pytest.mark.parametrize("vertex_tag", ["Vertex", "V"])
def test_negative_region_subtracts_from_its_layer_only(read_xml, vertex_tag):
    hole = create_ring(10, 10, 50, 50)
    regions = [("", create_ring(0, 0, 100, 100)), ('NegativeROA="1"', hole), ("", create_ring(20, 20, 10, 10))]
    layers = format_layer("A", *regions, vertex_tag=vertex_tag) + format_layer("B", ("", create_ring(40, 40, 5, 5)))
    annotations = read_xml(f"<Annotations>{layers}</Annotations>")
    assert {name: area.area for name, area in annotations.geometries.items()} == {"A": 7600, "B": 25}


@pytest.mark.parametrize(
    ("shape_type", "expected_area"), [("2", math.pi * 1250), ("Ellipse", math.pi * 1250), ("Rectangle", 5000)]
)
def test_two_corners_define_a_shape_named_by_its_text(read_xml, shape_type, expected_area):
    corners = [(110, 70), (10, 20)]
    layer = format_layer("", (f'Type="{shape_type}" Text="A"', corners), ('Type="4" Text="A"', corners))
    annotations = read_xml(f"<Annotations>{layer}</Annotations>")
    assert annotations.geometries["A"].area == pytest.approx(expected_area, rel=1e-3)
    assert annotations.geometries["A"].bounds == pytest.approx((10, 20, 110, 70))
    assert annotations.skipped_counts == {"lines": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('<!DOCTYPE Annotations [<!ENTITY name "Tumor">]><Annotations/>', "DOCTYPE"),
        ("<Annotations>", "not valid XML"),
        ("<annotation><object/></annotation>", "root element <annotation>"),
        (format_asap(("Polygon", "A", [("", 1)])), "annotation 1 is malformed"),
    ],
)
def test_unsupported_xml_names_the_cause(read_xml, text, message):
    with pytest.raises(SawtkError, match=message):
        read_xml(text)


@settings(max_examples=80)
@given(st.data())
def test_edited_xml_is_read_or_names_the_file(data):
    layer = format_layer("A", ('Type="2"', [(1, 2), (30, 40)]), ('NegativeROA="1"', create_ring(5, 5, 9, 9)))
    texts = [format_asap(("Polygon", "A", create_ring(1, 2, 30, 40))), f"<Annotations>{layer}</Annotations>"]
    text = data.draw(st.sampled_from(texts))
    index = data.draw(st.integers(0, len(text)))
    text = text[:index] + data.draw(st.sampled_from(["", "e999", "nan", "-", ",", "<", "\0"])) + text[index + 1 :]
    try:
        is_handled = all(shapely.is_valid(region.geometry) for region in parse_xml("a.xml", text).regions)
    except SawtkError as error:
        is_handled = str(error).startswith("a.xml")
    assert is_handled
