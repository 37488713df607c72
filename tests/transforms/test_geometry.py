import numpy as np
import pytest
import torch
from PIL import Image

from sawtk.errors import SawtkError


def test_random_crop_reaches_every_offset(apply_transform):
    images = torch.zeros((400, 8, 8, 3), dtype=torch.uint8)
    images[:, 4, 4] = 1
    coordinates = apply_transform(images, type="RandomCrop", padding=2)[..., 0].nonzero()[:, 1:].tolist()
    assert set(map(tuple, coordinates)) == {(y, x) for y in range(2, 7) for x in range(2, 7)}


def test_random_crop_pads_with_zeros_by_default(apply_transform, make_noise):
    assert apply_transform(make_noise(20), type="RandomCrop").min() == 0


def test_random_crop_adds_no_zeros_in_reflect_mode(apply_transform, make_noise):
    assert apply_transform(make_noise(20), type="RandomCrop", mode="reflect").min() > 0


def test_random_crop_rejects_reflect_padding_as_large_as_the_image(apply_transform, make_noise):
    with pytest.raises(SawtkError, match="padding below 8"):
        apply_transform(make_noise(2, 8, 8), type="RandomCrop", padding=8, mode="reflect")


@pytest.mark.parametrize(("options", "axis"), [({}, 2), (dict(direction="vertical"), 1)])
def test_random_flip_reverses_the_axis_of_its_direction(apply_transform, make_noise, options, axis):
    images = make_noise(20)
    assert torch.equal(apply_transform(images, type="RandomFlip", prob=1, **options), images.flip(axis))


def test_random_flip_changes_images_with_probability_prob(measure_changed_fraction, make_noise):
    assert measure_changed_fraction(make_noise(500), type="RandomFlip", prob=0.2) == pytest.approx(0.2, abs=0.05)


def test_random_resized_crop_samples_areas_uniformly_in_scale(apply_transform):
    images = torch.zeros((100, 40, 60, 3), dtype=torch.uint8)
    images[..., 0] = torch.arange(60)
    images[..., 1] = torch.arange(40)[:, None]
    crops = apply_transform(images, type="RandomResizedCrop", scale=(0.3, 0.9))
    areas = (crops.amax((1, 2)) - crops.amin((1, 2)) + 1)[:, :2].prod(1) / (40 * 60)
    assert [areas.min(), areas.mean(), areas.max()] == pytest.approx([0.3, 0.6, 0.9], abs=0.04)


def test_random_resized_crop_is_the_identity_at_scale_one(apply_transform, make_noise):
    images = make_noise(20, 40, 60)
    assert torch.equal(apply_transform(images, type="RandomResizedCrop", scale=1), images)


@pytest.mark.parametrize("image_size", [32, 96, 128])
def test_resize_matches_pillow_within_one_level(apply_transform, make_noise, image_size):
    images = make_noise(2, 96, 96)
    expected = [Image.fromarray(image).resize((image_size,) * 2, Image.Resampling.BILINEAR) for image in images.numpy()]
    actual = apply_transform(images, type="Resize", size=image_size)
    assert np.abs(actual.int().numpy() - np.stack(expected)).max() <= 1
