"""Alpha, planar, multi-channel and gray images, and the limit on the size of a photo."""

import numpy as np
import pytest
import tifffile
from PIL import Image
from toy.slides import make_tissue

from sawtk.errors import SawtkError
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import open_slide

PIXELS = make_tissue(160, 96)
GRAY_PIXELS = PIXELS[..., [1, 1, 1]]
CHANNELS = np.random.default_rng(0).integers(0, 256, (5, 96, 160), np.uint8)


def write_ome_tiff(path, samples, axes, **options):
    metadata = {"axes": axes, "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}
    tifffile.imwrite(path, samples, ome=True, tile=(64, 64), metadata=metadata, **options)
    return path


def read_pixels(path, **options):
    with open_slide(path, TileOptions(**options)) as slide:
        return slide.read_region(slide.bounds)


@pytest.mark.parametrize("kind", ["png", "unassalpha", "assocalpha"])
def test_alpha_is_composited_on_white(tmp_path, kind):
    alpha = np.full((96, 160, 1), 255, np.uint8)
    alpha[:, :40], alpha[:, 40:80] = 0, 128
    premultiplied = np.rint(PIXELS * (alpha / 255)).astype(np.uint8)
    samples = np.dstack([premultiplied if kind == "assocalpha" else PIXELS, alpha])
    if kind == "png":
        Image.fromarray(samples).save(path := tmp_path / "a.png")
    else:
        path = write_ome_tiff(tmp_path / "a.ome.tif", samples, "YXS", photometric="rgb", extrasamples=[kind])
    np.testing.assert_allclose(read_pixels(path).astype(int), premultiplied + (255 - alpha), atol=1)


def test_measurement_tagged_as_alpha_needs_bands(tmp_path):
    samples = np.dstack([PIXELS, CHANNELS[0] // 2])
    path = write_ome_tiff(tmp_path / "a.ome.tif", samples, "YXS", photometric="rgb", extrasamples=["unassalpha"])
    with pytest.raises(SawtkError, match="--bands"):
        read_pixels(path)
    assert np.array_equal(read_pixels(path, bands=(1, 2, 3)), PIXELS)


def test_planar_rgb_is_interleaved(tmp_path):
    samples = PIXELS.transpose(2, 0, 1)
    path = write_ome_tiff(tmp_path / "a.ome.tif", samples, "SYX", photometric="rgb", planarconfig="separate")
    assert np.array_equal(read_pixels(path), PIXELS)


@pytest.mark.parametrize("channel_count", [2, 3, 5])
def test_channels_need_bands(tmp_path, channel_count):
    path = write_ome_tiff(tmp_path / "a.ome.tif", CHANNELS[:channel_count], "CYX", photometric="minisblack")
    with pytest.raises(SawtkError, match=f"{channel_count} bands.*--bands"):
        read_pixels(path)
    with pytest.raises(SawtkError, match=f"--bands from 1 to {channel_count}"):
        read_pixels(path, bands=(6,))
    assert np.array_equal(read_pixels(path, bands=(2,)), np.dstack(CHANNELS[[1, 1, 1]]))
    assert np.array_equal(
        read_pixels(path, bands=(channel_count, 1, 2)), np.dstack(CHANNELS[[channel_count - 1, 0, 1]])
    )


def test_levels_of_a_16_bit_multichannel_pyramid_keep_their_channels(tmp_path):
    samples = CHANNELS * np.uint16(16)
    options = dict(tile=(64, 64), photometric="minisblack")
    with tifffile.TiffWriter(tmp_path / "a.ome.tif", ome=True) as writer:
        writer.write(samples, subifds=1, metadata={"axes": "CYX"}, **options)
        writer.write(samples[:, ::2, ::2], subfiletype=1, **options)
    with pytest.raises(SawtkError, match="--value-range"):
        read_pixels(tmp_path / "a.ome.tif", bands=(5, 1, 3))
    with open_slide(tmp_path / "a.ome.tif", TileOptions(32, None, (5, 1, 3), (0, 4080))) as slide:
        assert np.array_equal(slide.read_thumbnail(80), np.dstack(CHANNELS[[4, 0, 2], ::2, ::2]))


def test_focal_planes_are_not_read_as_bands(tmp_path):
    path = write_ome_tiff(tmp_path / "a.ome.tif", CHANNELS[:3], "ZYX", photometric="minisblack")
    with pytest.raises(SawtkError, match="one focal plane"):
        read_pixels(path, bands=(1, 2, 3))


@pytest.mark.parametrize("name", ["a.png", "a.tif", "a.bmp"])
def test_gray_image_has_three_equal_channels(tmp_path, name):
    Image.fromarray(GRAY_PIXELS[..., 0]).save(tmp_path / name)
    assert np.array_equal(read_pixels(tmp_path / name), GRAY_PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_16_bit_gray_image_needs_value_range(tmp_path, name):
    Image.fromarray(GRAY_PIXELS[..., 0] * np.uint16(16)).save(tmp_path / name)
    with pytest.raises(SawtkError, match="--bands 1 and --value-range"):
        read_pixels(tmp_path / name)
    assert np.array_equal(read_pixels(tmp_path / name, bands=(1,), value_range=(0, 4080)), GRAY_PIXELS)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_photo_has_its_own_pixel_limit(tmp_path, monkeypatch, name):
    Image.fromarray(PIXELS).save(tmp_path / name)
    expected = read_pixels(tmp_path / name)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 5000)
    monkeypatch.setattr("sawtk.slides.readers.photo.MAX_PIXELS", 5000)
    monkeypatch.setattr("sawtk.slides.readers.photo.MAX_PHOTO_PIXELS", 160 * 96)
    with open_slide(tmp_path / name) as slide:
        assert np.array_equal(slide.read_region((0, 0, 64, 64)), expected[:64, :64])
    monkeypatch.setattr("sawtk.slides.readers.photo.MAX_PHOTO_PIXELS", 160 * 96 - 1)
    with pytest.raises(SawtkError, match=r"160 x 96 pixels.*tiled TIFF"):
        read_pixels(tmp_path / name)
    assert Image.MAX_IMAGE_PIXELS == 5000
