import itertools

import numpy as np
import pytest
from PIL import Image, ImageOps

from sawtk.errors import SawtkError
from sawtk.files.images.decode import decode_image, decode_images

RANDOM_PIXELS = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)

RESIZED_PIXELS = np.asarray(Image.fromarray(RANDOM_PIXELS).resize((16, 16), Image.Resampling.BICUBIC))


def test_decode_image_resizes_file_with_bicubic_filter(tmp_path):
    Image.fromarray(RANDOM_PIXELS).save(tmp_path / "a.png")
    np.testing.assert_array_equal(decode_image(tmp_path / "a.png", 16), RESIZED_PIXELS)


@pytest.mark.parametrize(
    "source",
    [Image.fromarray(RANDOM_PIXELS), RANDOM_PIXELS, RANDOM_PIXELS / 255, RANDOM_PIXELS.astype(np.uint16) * 257],
    ids=["PIL", "uint8", "float", "uint16"],
)
def test_decode_image_resizes_in_memory_image_like_file(source):
    np.testing.assert_array_equal(decode_image(source, 16), RESIZED_PIXELS)


@pytest.mark.parametrize("gray_pixels", [RANDOM_PIXELS[..., 0], RANDOM_PIXELS[..., :1]], ids=["HW", "HWC"])
def test_decode_image_repeats_gray_channel(gray_pixels):
    np.testing.assert_array_equal(decode_image(gray_pixels, 16), RESIZED_PIXELS[..., [0, 0, 0]])


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied_once(tmp_path, suffix, orientation):
    path = tmp_path / f"a.{suffix}"
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(RANDOM_PIXELS[:2, :3]).resize((48, 32), Image.Resampling.BILINEAR).save(path, exif=exif)
    with path.open("rb") as file, Image.open(file) as image:
        expected = np.asarray(ImageOps.exif_transpose(image).resize((24, 24)), int)
    with Image.open(path) as image:
        for source in (path, image):
            assert np.abs(decode_image(source, 24) - expected).max() <= 2


def test_reduced_jpeg_decoding_is_close_to_full_decoding(tmp_path):
    Image.fromarray(RANDOM_PIXELS).resize((803, 605)).save(tmp_path / "a.jpg")
    with Image.open(tmp_path / "a.jpg") as image:
        expected = decode_image(image, 32).astype(int)
    assert np.abs(decode_image(tmp_path / "a.jpg", 32) - expected).mean() < 2


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp", "bmp", "ppm", "gif"])
def test_truncated_file_is_rejected(tmp_path, suffix):
    path = tmp_path / f"cut.{suffix}"
    Image.fromarray(RANDOM_PIXELS).save(path)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(SawtkError, match=f"cut.{suffix}: it is truncated"):
        decode_image(path, 8)


def test_decode_images_yields_results_in_input_order():
    sources = [np.full((3, 3), gray_level, np.uint8) for gray_level in range(100)]
    assert [pixels[0, 0, 0] for pixels in decode_images(sources, 2)] == list(range(100))


def test_decode_images_yields_error_and_continues(tmp_path):
    error, pixels = decode_images([tmp_path / "missing.png", RANDOM_PIXELS], 16)
    assert "missing.png: No such file" in str(error)
    np.testing.assert_array_equal(pixels, RESIZED_PIXELS)


def test_decode_images_has_bounded_read_ahead():
    counter = itertools.count()
    sources = (np.zeros((3, 3), np.uint8) for _ in counter)
    list(itertools.islice(decode_images(sources, 2), 100))
    assert next(counter) < 300
