import numpy as np
import pytest
from PIL import Image
from toy import slides

from sawtk.errors import SawtkError
from sawtk.slides.grid import create_grid
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import open_slide
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles

# Of 4 x 3 tiles, those at the indices 0, 1, 4 and 5 have tissue.
PIXELS = slides.make_tissue(256, 192, [((0, 0, 128, 128), slides.PURPLE)])
ALL_INDICES = list(range(12))


def select_indices(path, **options):
    with open_slide(path, TileOptions(tile_size=64, **options)) as slide:
        return select_tissue_tiles(slide, create_grid(slide), detect_tissue(slide)).tolist()


def test_auto_detects_tissue_in_a_slide_and_off_keeps_every_tile(tmp_path):
    path = slides.write_offset_slide(tmp_path / "a.scn", PIXELS)
    assert select_indices(path) == [0, 1, 4, 5]
    assert select_indices(path, tissue="off") == ALL_INDICES


def test_auto_keeps_all_of_a_photo_and_on_detects_tissue(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "a.png")
    assert select_indices(tmp_path / "a.png") == ALL_INDICES
    assert select_indices(tmp_path / "a.png", tissue="on") == [0, 1, 4, 5]


def test_auto_keeps_all_of_a_gray_slide(tmp_path):
    assert select_indices(slides.write_pyramid(tmp_path / "a.tif", PIXELS[..., [1, 1, 1]])) == ALL_INDICES


def test_blank_slide_is_an_error_that_names_tissue_off(tmp_path):
    with pytest.raises(SawtkError, match="--tissue off"):
        select_indices(slides.write_pyramid(tmp_path / "a.tif", slides.make_tissue(256, 192, [])))


@pytest.mark.parametrize("name", ["a.png", "A_tissue.tif", "a.ome.tif.bmp", "a_mask.gif"])
def test_mask_beside_its_slide_is_matched_by_stem(tmp_path, name):
    path = slides.write_ome_slide(tmp_path / "a.ome.tif", PIXELS)
    Image.fromarray(np.eye(3, 4, dtype=np.uint8) * 255).save(tmp_path / name)
    Image.new("L", (4, 3), 255).save(tmp_path / "a_2.png")
    assert select_indices(path, tissue_masks=str(tmp_path)) == [0, 5, 10]
    Image.new("L", (4, 3), 255).save(tmp_path / "a-mask.png")
    with pytest.raises(SawtkError, match="2 tissue masks"):
        select_indices(path, tissue_masks=str(tmp_path))


def test_mask_with_another_aspect_ratio_is_an_error(tmp_path):
    Image.new("L", (30, 40), 255).save(tmp_path / "mask.png")
    with pytest.raises(SawtkError, match="same aspect ratio"):
        select_indices(slides.write_pyramid(tmp_path / "a.tif", PIXELS), tissue_masks=str(tmp_path / "mask.png"))
