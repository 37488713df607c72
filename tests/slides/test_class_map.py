import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sawtk.slides.class_map import ClassMap, smooth_tile_values
from sawtk.slides.grid import TileGrid


@given(st.integers(1, 20), st.integers(5, 90), st.floats(1, 3))
def test_areas_of_overlapping_tiles_sum_to_the_bounds(stride, width, scale):
    grid = TileGrid((7, 9, width, 50), 20, stride, (scale, scale))
    indices = np.arange(len(grid))
    assert ClassMap.from_tiles(grid, indices, indices % 3).compute_areas(3).sum() == width * 50


def test_areas_split_an_overlap_at_its_midpoint():
    class_map = ClassMap.from_tiles(TileGrid((0, 0, 40, 20), 20, 10), np.array([0, 1]), np.array([0, 2]))
    assert class_map.compute_areas(3).tolist() == [15 * 20, 0, 10 * 20]


def test_sample_labels_is_negative_outside_the_tiles():
    class_map = ClassMap.from_tiles(TileGrid((10, 20, 30, 10), 10, 10), np.array([0, 2]), np.array([0, 1]))
    labels = class_map.sample_labels(np.array([5, 15, 25, 35, 45]), np.array([15, 25]))
    assert labels.tolist() == [[-1] * 5, [-1, 0, -1, 1, -1]]


@pytest.mark.parametrize("sigma", [0.25, 1, 1e9])
def test_smoothing_is_a_gaussian_mean_over_the_tiles_only(sigma):
    grid = TileGrid((0, 0, 40, 40), 20, 10)
    indices = np.array([0, 1, 2, 4, 8])
    boxes = grid.get_boxes(indices)
    values = np.random.default_rng(0).random((5, 2))
    weights = np.exp(-np.square(boxes[:, None] - boxes).sum(2) / (2 * (20 * sigma) ** 2))
    expected = weights @ values / weights.sum(1, keepdims=True)
    np.testing.assert_allclose(smooth_tile_values(grid, indices, values, sigma), expected, atol=1e-6)
