import numpy as np
import pytest

from sawtk.errors import SawtkError
from sawtk.files.images.decode import decode_image
from sawtk.files.images.decoded_cache import load_cached_images
from sawtk.workflows.fit.input_images import save_input_image

RAMP = np.broadcast_to(np.linspace(0, 1, 16).repeat(3)[:, None], (48, 48))


def create_ramp(low, high, dtype=np.uint16):
    return (low + RAMP * (high - low)).astype(dtype)


def load_arrays(directory, arrays, labels=None, **options):
    paths = [save_input_image(array, directory) for array in arrays]
    return load_cached_images(paths, 8, directory / "cache", training_labels=labels or ["a"] * len(paths), **options)


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (create_ramp(0, 255, np.uint8), {}),
        (create_ramp(9000, 40000), {"integer": [0, 65535]}),
        (create_ramp(0, 4095), {"integer": [0, 4095]}),
        (np.dstack([create_ramp(0, 1023)] * 3), {"integer": [0, 1023]}),
        (create_ramp(29500, 30010), {"integer": [29472, 30015]}),
        (create_ramp(-1000, 3000, np.int16), {"integer": [-1024, 3071]}),
        (create_ramp(0.1, 0.8, np.float32), {"float": [0, 1]}),
        (create_ramp(20.5, 39, np.float64), {"float": [20, 39]}),
        (np.where(RAMP == 0, np.nan, create_ramp(-3, 3, np.float32)), {"float": [-3, 3]}),
    ],
)
def test_range_is_estimated_from_sample_values(tmp_path, array, expected):
    assert load_arrays(tmp_path, [array]).intensity_ranges == expected


def test_hot_and_dead_pixels_do_not_widen_the_range(tmp_path):
    array = create_ramp(29500, 30010)
    array[0, :3] = array[20:22, 20:22] = 65535
    array[:, 40] = 0
    assert load_arrays(tmp_path, [array]).intensity_ranges == {"integer": [29472, 30015]}


@pytest.mark.parametrize(("label", "expected_white"), [("a", 1023), ("rare", 65535), (None, 1023)])
def test_bright_image_widens_the_range_only_as_its_own_class(tmp_path, label, expected_white):
    arrays = [create_ramp(index, 1023) for index in range(10)] + [create_ramp(65535, 65535)]
    assert load_arrays(tmp_path, arrays, ["a"] * 10 + [label]).intensity_ranges == {"integer": [0, expected_white]}


def test_validation_images_do_not_affect_the_range(tmp_path):
    loaded_images = load_arrays(tmp_path, [create_ramp(0, 1023), create_ramp(0, 2047)], ["a"])
    assert loaded_images.intensity_ranges == {"integer": [0, 1023]}


@pytest.mark.parametrize("second_label", ["a", None])
def test_12_bit_copy_matches_the_8_bit_image_in_a_mixed_set(tmp_path, second_label):
    pixels = create_ramp(50, 180, np.uint8)
    rows = load_arrays(tmp_path, [pixels, (pixels * (4095 / 255)).astype(np.uint16)], ["a", second_label]).rows
    np.testing.assert_array_equal(rows[0], rows[1])


@pytest.mark.parametrize(
    ("array", "ranges", "message"),
    [
        (create_ramp(0, 4095), {}, "no intensity range for integer"),
        (create_ramp(29500, 30010), {}, "no intensity range for integer"),
        (create_ramp(0, 255, np.float32), {"integer": [0, 4095]}, "no intensity range for float"),
        (create_ramp(0, 65535), {"integer": [0, 4095]}, "far outside"),
    ],
)
def test_image_in_different_units_is_rejected(array, ranges, message):
    with pytest.raises(SawtkError, match=message):
        decode_image(array, 8, ranges)


def test_nan_is_black_and_infinities_are_clipped():
    array = np.array([[np.nan, -np.inf], [np.inf, 2]], np.float32)
    assert decode_image(array, 2, {"float": [0, 10]})[..., 0].tolist() == [[0, 0], [255, 51]]
