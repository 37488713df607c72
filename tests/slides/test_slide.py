import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from toy import slides

from sawtk.errors import SawtkError
from sawtk.slides.geotiff import rescale_geotiff_tags
from sawtk.slides.grid import create_grid
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import iter_tiles, open_slide, resolve_options
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles

PIXELS = slides.make_tissue(256, 192)
OPTIONS = TileOptions(tile_size=64)
WRITERS = {
    "pyramid.tif": slides.write_pyramid,
    "aperio.svs": slides.write_aperio_slide,
    "offset.scn": slides.write_offset_slide,
    "slide.ome.tif": slides.write_ome_slide,
    "geo.tif": slides.write_geotiff,
    "raw.tif": tifffile.imwrite,
    "striped.tif": lambda path, pixels: tifffile.imwrite(path, pixels, compression="zlib", rowsperstrip=7),
    "photo.png": lambda path, pixels: Image.fromarray(pixels).save(path),
}


@pytest.mark.parametrize("name", WRITERS)
def test_regions_and_thumbnail_show_the_main_image(tmp_path, name):
    WRITERS[name](tmp_path / name, PIXELS)

    @settings(max_examples=15, derandomize=True, deadline=None)
    @given(st.integers(0, 255), st.integers(0, 191), st.integers(1, 99), st.integers(1, 99))
    def check_region(x, y, width, height):
        expected = np.pad(PIXELS, ((0, 99), (0, 99), (0, 0)), constant_values=255)[y : y + height, x : x + width]
        assert np.array_equal(slide.read_region((x + slide.origin[0], y + slide.origin[1], width, height)), expected)

    with open_slide(tmp_path / name) as slide:
        check_region()
        np.testing.assert_allclose(slide.read_thumbnail(32), slides.reduce_pixels(PIXELS, 8), atol=2)


@pytest.mark.parametrize("name", ["pyramid.tif", "aperio.svs"])
def test_corrupt_tile_fails_alone(tmp_path, name):
    path = slides.corrupt_tile(WRITERS[name](tmp_path / name, PIXELS, downsamples=(1,)), 70, 70)
    with open_slide(path, OPTIONS) as slide:
        grid = create_grid(slide)
        tiles = iter_tiles(slide, grid.get_boxes(select_tissue_tiles(slide, grid, detect_tissue(slide))))
        assert [isinstance(tile, SawtkError) for tile in tiles] == [index == 5 for index in range(12)]


@pytest.mark.parametrize("mpp", [None, 352.8])
def test_missing_or_implausible_resolution_names_source_mpp(tmp_path, mpp):
    with pytest.raises(SawtkError, match="--source-mpp"):
        open_slide(slides.write_pyramid(tmp_path / "a.tif", PIXELS, mpp))


def test_anisotropic_resolution_gives_rectangular_boxes(tmp_path):
    with open_slide(slides.write_pyramid(tmp_path / "a.tif", PIXELS, (0.25, 0.5)), OPTIONS) as slide:
        assert create_grid(slide).box_size == (128, 64)


def test_multiband_geotiff_needs_bands_and_keeps_its_tags(tmp_path):
    path = slides.write_geotiff(tmp_path / "a.tif", np.dstack([PIXELS, PIXELS[..., 0]]) * np.uint16(10))
    with pytest.raises(SawtkError, match="--bands"):
        open_slide(path)
    with open_slide(path, TileOptions(bands=(3, 2, 1), value_range=(0, 2550))) as slide:
        assert np.array_equal(slide.read_region(slide.bounds), PIXELS[..., ::-1])
        assert rescale_geotiff_tags(slide.geotiff_tags, (4, 2))[0][3] == (40, 20, 0)


def test_photo_follows_its_exif_orientation(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(PIXELS).save(tmp_path / "a.jpg", exif=exif)
    with open_slide(tmp_path / "a.jpg") as slide, Image.open(tmp_path / "a.jpg") as image:
        assert np.array_equal(slide.read_region(slide.bounds), ImageOps.exif_transpose(image))


def test_user_mask_selects_tiles(tmp_path):
    Image.fromarray(np.eye(3, 4, dtype=np.uint8)).save(tmp_path / "mask.png")
    options = TileOptions(tile_size=64, tissue_masks=str(tmp_path / "mask.png"))
    with open_slide(slides.write_pyramid(tmp_path / "a.tif", PIXELS), options) as slide:
        mask = detect_tissue(slide)
        assert select_tissue_tiles(slide, create_grid(slide), mask).tolist() == [0, 5, 10]


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (["photo.png", "geo.tif", "raw.tif", "missing.tif"], {}, None),
        (["photo.png", "pyramid.tif"], {}, 0.5),
        (["slide.ome.tif"], {}, 0.5),
        (["missing.svs"], {}, 0.5),
        (["photo.png"], {"source_mpp": {"photo": 0.25}}, 0.5),
        (["aperio.svs"], {"target_mpp": None}, None),
        (["photo.png"], {"target_mpp": 2}, 2),
    ],
)
def test_resolve_options_selects_one_target_mpp(tmp_path, names, options, expected):
    for name in WRITERS.keys() & names:
        WRITERS[name](tmp_path / name, PIXELS)
    assert resolve_options([tmp_path / name for name in names], TileOptions(**options)).target_mpp == expected
