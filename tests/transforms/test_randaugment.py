import numpy as np
import pytest
import torch

from sawtk.randomness import SampleRNG
from sawtk.transforms import RandAugment, affine, color


def record_values(policy, function):
    """Return the values that `policy` passes to the operation `function` for 200 images."""
    transform = RandAugment(policy)
    recorded_values = []
    transform.operations = [
        operation._replace(function=lambda _, values: recorded_values.extend(values))
        for operation in transform.operations
        if operation.function is function
    ]
    transform(torch.zeros((200, 8, 8, 3), dtype=torch.uint8), SampleRNG(0, np.arange(200)))
    return np.array(recorded_values)


def test_each_operation_is_applied_with_probability_prob(measure_changed_fraction, make_noise):
    fraction = measure_changed_fraction(make_noise(600), type="RandAugment", policy="saw", num_ops=2, prob=0.25)
    assert fraction == pytest.approx(1 - 0.75**2, abs=0.06)


@pytest.mark.parametrize("policy", ["fixmatch", "saw"])
def test_policy_without_color_operations_adds_only_fill_colors(apply_transform, policy):
    images = torch.tensor([[200, 30, 90], [10, 160, 60]], dtype=torch.uint8).repeat(200, 16, 8, 1)
    pixels = apply_transform(images, type="RandAugment", policy=policy, colour=False).view(-1, 3)
    assert set(map(tuple, pixels.tolist())) - {(125, 123, 114)} == {(200, 30, 90), (10, 160, 60), (0, 0, 0)}


@pytest.mark.parametrize(("policy", "expected_count"), [("fixmatch", 14), ("saw", 16)])
def test_policy_has_the_published_number_of_operations(policy, expected_count):
    assert len(RandAugment(policy).operations) == expected_count


@pytest.mark.parametrize(
    ("function", "expected"),
    [(affine.rotate_images, [-4, 4]), (affine.translate_x_pixels, [-40 / 3, 40 / 3]), (color.adjust_contrast, [0.34])],
)
def test_saw_policy_uses_fixed_magnitudes_and_random_signs(function, expected):
    assert np.unique(record_values("saw", function)) == pytest.approx(expected)


def test_fixmatch_policy_samples_values_uniformly():
    quartiles = np.percentile(record_values("fixmatch", affine.rotate_images), [0, 25, 50, 75, 100])
    assert quartiles == pytest.approx([-30, -15, 0, 15, 30], abs=3)
