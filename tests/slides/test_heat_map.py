import json

import numpy as np
import openslide
import pytest
import tifffile

from sawtk.slides.class_map import ClassMap
from sawtk.slides.grid import TileGrid
from sawtk.slides.heat_map import select_downsample, write_heat_map

SLIDE_SIZE = (6000, 4000)
GRID = TileGrid((0, 0, *SLIDE_SIZE), 80, 80)


def write_map(path, label_count=3, **options):
    """Write a map whose tiles have the first and the last label. The color of a label has its index in two bytes."""
    class_map = ClassMap.from_tiles(GRID, 20 * 75 + np.array([10, 11]), np.array([0, label_count - 1]))
    legend = {f"<é {label}>": (9, *divmod(label, 256)) for label in range(label_count)}
    with path.open("wb") as file:
        write_heat_map(file, class_map, legend, slide_size=SLIDE_SIZE, downsample=10, **options)
    return path


@pytest.mark.parametrize("label_count", [3, 255, 256, 300])
def test_openslide_reads_the_colors_of_each_level(tmp_path, label_count):
    with openslide.OpenSlide(write_map(tmp_path / "map.tiff", label_count)) as slide:
        assert slide.level_dimensions == ((600, 400), (300, 200), (150, 100))
        for level in range(3):
            colors = [slide.read_region((x, 164), level, (1, 1)).getpixel((0, 0))[:3] for x in (76, 84, 92)]
            assert colors == [(255, 255, 255), (9, 0, 0), (9, *divmod(label_count - 1, 256))]


def test_pixel_values_index_the_description(tmp_path):
    with tifffile.TiffFile(write_map(tmp_path / "map.tiff")) as tiff:
        legend = json.loads(tiff.pages[0].description)["values"]
        assert [legend[value]["name"] for value in tiff.asarray()[160, [79, 80, 88]]] == [None, "<é 0>", "<é 2>"]


@pytest.mark.parametrize(("mpp", "expected"), [((0.25, 0.25), 2.5), (None, 0)])
def test_resolution_is_scaled_or_absent(tmp_path, mpp, expected):
    with openslide.OpenSlide(write_map(tmp_path / "map.tiff", mpp=mpp)) as slide:
        assert float(slide.properties.get("openslide.mpp-x", 0)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("side", "step", "expected"), [(2000, 224, 28), (100_000, 56, 14), (500, 1, 1), (10**6, 56, 56)]
)
def test_downsample_divides_the_step_and_bounds_the_size(side, step, expected):
    assert select_downsample(side, step) == expected
