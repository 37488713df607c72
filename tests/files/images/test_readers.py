import io
import struct

import cv2
import numpy as np
import pytest
import tifffile
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images import readers
from sawtk.files.images.decode import decode_image

RANDOM_PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)


@pytest.mark.parametrize(
    ("name", "mode", "page_count", "message"),
    [
        ("a.pcx", "P", 1, "not a readable JPEG"),
        ("a.tif", "I", 1, "int32 values"),
        ("a.tif", "I;16", 2, "several pages"),
        ("a.gif", "L", 2, "several pages"),
        ("a.tif", "L", 2, "several pages"),
        ("a.png", "L", 2, "several pages"),
    ],
)
def test_unsupported_file_is_rejected(tmp_path, name, mode, page_count, message):
    first_page, *remaining_pages = [Image.new(mode, (4, 4), page) for page in range(page_count)]
    first_page.save(tmp_path / name, append_images=remaining_pages)
    with pytest.raises(SawtkError, match=f"{name}: .*{message}"):
        decode_image(tmp_path / name, 8)


@pytest.mark.parametrize("name", ["a.tif", "a.mpo"])
def test_embedded_preview_is_ignored(tmp_path, name):
    Image.new("L", (16, 16), 128).save(tmp_path / name, save_all=True, append_images=[Image.new("L", (4, 4))])
    assert (decode_image(tmp_path / name, 8) == 128).all()


@pytest.mark.parametrize("side_length", [9_000, 50_000])
def test_oversized_image_is_rejected_from_header(tmp_path, side_length):
    path = tmp_path / "a.bmp"
    Image.new("RGB", (1, 1)).save(path)
    content = path.read_bytes()
    path.write_bytes(content[:18] + struct.pack("<ii", side_length, side_length) + content[26:])
    with pytest.raises(SawtkError, match="more than 80,000,000 pixels"):
        decode_image(path, 8)


@pytest.mark.filterwarnings("error")
def test_jpeg_above_pillow_limit_is_decoded_without_warning(tmp_path, monkeypatch):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(RANDOM_PIXELS[:4, :6]).resize((640, 480)).save(tmp_path / "a.jpg", exif=exif)
    expected = decode_image(tmp_path / "a.jpg", 16).astype(int)
    monkeypatch.setattr(readers, "MAX_PIXELS", 10_000)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10_000)
    assert np.abs(decode_image(tmp_path / "a.jpg", 16) - expected).max() <= 2


def test_truncated_large_jpeg_is_rejected(tmp_path, monkeypatch):
    Image.fromarray(RANDOM_PIXELS).resize((640, 480)).save(path := tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-3000])
    monkeypatch.setattr(readers, "MAX_PIXELS", 10_000)
    with pytest.raises(SawtkError, match="truncated"):
        decode_image(path, 16)


def test_oversized_jpeg_is_rejected_from_header(tmp_path):
    Image.new("L", (8, 8)).save(buffer := io.BytesIO(), "JPEG")
    content = buffer.getvalue()
    offset = content.index(b"\xff\xc0") + 5
    (tmp_path / "a.jpg").write_bytes(content[:offset] + struct.pack(">HH", 60_000, 60_000) + content[offset + 4 :])
    with pytest.raises(SawtkError, match="more than 256,000,000 pixels"):
        decode_image(tmp_path / "a.jpg", 8)


def test_fixed_rule_reads_high_byte_of_16_bit_color(tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.full((8, 8, 3), 511, np.uint16))
    assert np.unique(decode_image(tmp_path / "a.png", 8, "fixed")).tolist() == [1]


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.ppm", "planar.tif"])
def test_16_bit_color_file_preserves_low_byte(tmp_path, name):
    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint16)
    if name == "planar.tif":
        tifffile.imwrite(tmp_path / name, pixels.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")
    else:
        cv2.imwrite(tmp_path / name, pixels[..., ::-1])
    with Image.open(tmp_path / name) as image:
        for source in (tmp_path / name, image):
            np.testing.assert_array_equal(decode_image(source, 8, {"integer": [0, 255]}), pixels)


@pytest.mark.parametrize("content", [b"P5 1 1 1000 \x00\xc8", b"P2 1 1 1000 200\n", b"P6 1 1 1000 " + b"\x00\xc8" * 3])
def test_declared_maximum_is_white(tmp_path, content):
    (tmp_path / "a.pnm").write_bytes(content)
    assert decode_image(tmp_path / "a.pnm", 1).tolist() == [[[51] * 3]]
