from toy.calibration import CLASSES, build_calibration

from sawtk.calibration.operating_points import apply_targets
from sawtk.reporting.operating_point_section import render_operating_point_section, replace_operating_point_section
from sawtk.reporting.operating_points import describe_operating_point


def test_section_parses_class_names_as_neither_tex_nor_html():
    classes = [r"$\invalid{$", "<script>", "_<!-- operating point: end -->"]
    calibration = apply_targets(build_calibration(), classes, {"recall": dict.fromkeys(classes, 0.6)})
    section = render_operating_point_section(calibration, classes)
    assert "&lt;script&gt;" in section
    assert section.count("<!--") == 2


def test_replace_section_inserts_it_once_and_keeps_the_rest_of_the_page():
    section = render_operating_point_section(build_calibration([5, 0, 0]), CLASSES)
    page = replace_operating_point_section("<body><p>a</p></body>", section)
    assert replace_operating_point_section(page, section) == f"<body><p>a</p>{section}\n</body>"


def test_description_of_too_few_images_gives_the_supported_value_and_the_required_count():
    calibration = apply_targets(build_calibration([50, 0, 10]), CLASSES, {"recall": {"dent": 0.95}})
    description = "\n".join(describe_operating_point(calibration, CLASSES))
    expected_phrases = ["NOT promised", "At most 79%", "About 45", "false alarm rate of 'dent'", "images: 'scratch'"]
    assert [phrase for phrase in expected_phrases if phrase not in description] == []
