import numpy as np
import pytest
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images.decode import decode_image


@pytest.mark.parametrize(
    ("name", "mode", "color", "expected"),
    [
        ("a.PNG", "L", 70, (70, 70, 70)),
        ("a.png", "1", 1, (255, 255, 255)),
        ("a.bmp", "P", (200, 10, 30), (200, 10, 30)),
        ("a.png", "RGBA", (0, 0, 255, 51), (204, 204, 255)),
        ("a.png", "LA", (0, 51), (204, 204, 204)),
        ("a.JPG", "CMYK", (0, 255, 255, 0), (255, 0, 0)),
        ("a.WebP", "RGB", (128, 128, 128), (128, 128, 128)),
        ("a.ppm", "RGB", (200, 10, 30), (200, 10, 30)),
        ("a.pgm", "L", 70, (70, 70, 70)),
        ("a.gif", "P", (200, 10, 30), (200, 10, 30)),
        ("a.avif", "RGB", (128, 128, 128), (128, 128, 128)),
        ("a.tif", "F", 0.2, (51, 51, 51)),
        ("a.tif", "RGBA", (0, 0, 255, 51), (204, 204, 255)),
        ("a.png", "I;16", 25700, (100, 100, 100)),
        ("a.tif", "I;16B", 25600, (100, 100, 100)),
    ],
)
def test_pixel_mode_is_converted_to_rgb(tmp_path, name, mode, color, expected):
    Image.new(mode, (30, 20), color).save(tmp_path / name)
    pixels = decode_image(tmp_path / name, 8)
    assert pixels.dtype == np.uint8
    np.testing.assert_array_equal(pixels, np.broadcast_to(expected, (8, 8, 3)))


def test_transparent_palette_entry_is_white(tmp_path):
    Image.new("P", (4, 4), (200, 10, 30)).save(tmp_path / "a.png", transparency=0)
    assert (decode_image(tmp_path / "a.png", 8) == 255).all()


@pytest.mark.parametrize(
    "array",
    [
        np.zeros((3, 40, 60), np.uint8),
        np.full((4, 4, 3), 200.0),
        np.full((4, 4, 3), 200),
        np.zeros((0, 4, 3), np.uint8),
        None,
    ],
    ids=["CHW", "floats above 1", "int64", "empty", "not an array"],
)
def test_unsupported_array_is_rejected(array):
    with pytest.raises(SawtkError, match=r"Cannot read the input .* (Pass|Convert)"):
        decode_image(array, 8)
