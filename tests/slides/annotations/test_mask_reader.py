import numpy as np
import pytest
import shapely
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.slides.annotations import mask_reader
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import read_annotations

MASK = np.zeros((8, 10), np.uint8)
MASK[2:4, 4:8] = 1
EXPECTED_AREA = shapely.box(400, 200, 800, 400)


def read_mask(path, bounds=None, slide_size=(1000, 800), **options):
    return read_annotations(path, slide_size, bounds, AnnotationOptions(**{"mask_classes": ["1=A"]} | options))


def save_mask(path, pixels):
    Image.fromarray(pixels).save(path)
    return path


@settings(max_examples=30)
@given(arrays(np.uint8, (5, 7), elements=st.integers(0, 2), fill=st.nothing()))
def test_regions_equal_the_scaled_pixels(tmp_path_factory, pixels):
    path = save_mask(tmp_path_factory.getbasetemp() / "a.png", pixels)
    annotations = read_mask(path, slide_size=(72, 51), mask_classes={1: "1", 2: "2"})
    rows, columns = np.indices(pixels.shape) + 0.5
    actual = np.zeros_like(pixels)
    for name, geometry in annotations.geometries.items():
        actual += shapely.contains_xy(geometry, columns * 72 / 7, rows * 51 / 5) * np.uint8(name)
    np.testing.assert_array_equal(actual, pixels)


@pytest.mark.parametrize(
    ("name", "pixels", "options"),
    [
        ("a.png", MASK.astype(bool), {}),
        ("a.png", MASK * np.uint16(1000), {"mask_classes": "1000=A"}),
        ("a.png", np.dstack([MASK] * 3), {}),
        ("a.png", MASK[..., None] * np.uint8([255, 0, 0]), {"mask_classes": ["#ff0000=A"]}),
        ("a.png", np.dstack([MASK * 0 + 255] * 3 + [MASK * 255]), {"mask_classes": ["#ffffff=A"]}),
        ("a.png", (1 - MASK) * 255, {"mask_classes": ["0=A"], "mask_unlabeled_value": 255}),
        ("a.tif", MASK.astype(np.float32), {}),
    ],
)
def test_mask_formats_give_the_same_region(tmp_path, name, pixels, options):
    assert read_mask(save_mask(tmp_path / name, pixels), **options).geometries["A"].equals(EXPECTED_AREA)


def test_palette_mask_is_read_by_index(tmp_path):
    image = Image.fromarray(MASK)
    image.putpalette([255, 255, 255, 200, 0, 0])
    image.save(tmp_path / "a.png")
    assert read_mask(tmp_path / "a.png").geometries["A"].equals(EXPECTED_AREA)


def test_large_pyramid_is_read_from_a_reduced_level(tmp_path, monkeypatch):
    monkeypatch.setattr(mask_reader, "MAX_TRACED_PIXELS", 1500)
    monkeypatch.setattr(mask_reader, "MAX_DECODED_BYTES", 10_000)
    with tifffile.TiffWriter(tmp_path / "a.tif") as writer:
        for level, scale in enumerate((16, 8)):
            writer.write(MASK.repeat(scale, 0).repeat(scale, 1), tile=(16, 16), subfiletype=level, metadata=None)
    assert read_mask(tmp_path / "a.tif").geometries["A"].equals(EXPECTED_AREA)


def test_mask_with_the_aspect_ratio_of_the_bounds_is_offset(tmp_path):
    annotations = read_mask(save_mask(tmp_path / "a.png", MASK), (2000, 50, 1000, 800), (3000, 900))
    assert annotations.geometries["A"].bounds == (2400, 250, 2800, 450)


@pytest.mark.parametrize(
    ("pixels", "bounds", "message"),
    [
        (MASK * 7, None, r"1 values without a class: 7\. .*--mask-classes '7=tumor'"),
        (MASK[:4], None, "10 x 4 pixels, which is not the aspect ratio"),
        (MASK, (100, 80, 500, 400), "both the whole image and its scanned region"),
        (MASK / np.float32(2), None, "not integers"),
    ],
)
def test_ambiguous_mask_is_rejected(tmp_path, pixels, bounds, message):
    with pytest.raises(SawtkError, match=message):
        read_mask(save_mask(tmp_path / "a.tif", pixels), bounds)


def test_truncated_mask_names_the_file(tmp_path):
    path = save_mask(tmp_path / "a.png", MASK)
    path.write_bytes(path.read_bytes()[:45])
    with pytest.raises(SawtkError, match=r"Cannot read the mask .*a\.png"):
        read_mask(path)


@pytest.mark.parametrize(
    "options",
    [
        {"mask_classes": ["tumor=1"]},
        {"mask_classes": ["1=A", "1=B"]},
        {"mask_classes": ["1"]},
        {"mask_unlabeled_value": "white"},
        {"min_label_fraction": 75},
        {"annotation_origin": "qupath"},
    ],
)
def test_invalid_option_is_named(options):
    with pytest.raises(SawtkError, match=next(iter(options))):
        AnnotationOptions(**options)
