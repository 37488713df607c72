"""Pipelines of built-in and custom transforms, and their error messages."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

from sawtk.errors import SawtkError
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms import Compose, backend, per_image

IMAGES = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), np.uint8))
BUILTIN_CONFIGS = [
    dict(type="RandomCrop"),
    dict(type="RandomCrop", mode="reflect"),
    dict(type="RandomFlip"),
    dict(type="RandomResizedCrop"),
    dict(type="Resize", size=9),
    dict(type="RandAugment", policy="fixmatch", prob=0.8),
    dict(type="RandAugment", policy="saw"),
    dict(type="Cutout", size=(0, 0.5)),
    dict(type="StainJitter", sigma=0.2),
]


def register_transform(transform):
    """Register `transform`, and return its config."""
    TRANSFORMS.register_module("custom_transform", module=transform, force=True)
    return dict(type="custom_transform")


def apply_pipeline(configs, images=IMAGES):
    return Compose(configs)(images, SampleRNG(0, np.arange(len(images))))


def test_empty_pipeline_is_the_identity():
    assert torch.equal(apply_pipeline([]), IMAGES)


def test_compose_accepts_noncontiguous_inputs_and_results():
    configs = [register_transform(lambda images, rng: images.transpose(1, 2)), dict(type="RandomFlip", prob=1)]
    assert torch.equal(apply_pipeline(configs, IMAGES.transpose(1, 2)), IMAGES.flip(2))


@pytest.mark.parametrize("config", BUILTIN_CONFIGS, ids=str)
class TestBuiltinTransform:
    @pytest.fixture
    def images(self, make_noise):
        return make_noise(48)

    def test_input_is_not_modified(self, apply_transform, images, config):
        expected = images.clone()
        apply_transform(images, **config)
        assert torch.equal(images, expected)

    def test_result_is_independent_of_the_rest_of_the_batch(self, apply_transform, images, config):
        results = [apply_transform(image[None], first_position=index, **config) for index, image in enumerate(images)]
        assert torch.equal(torch.cat(results), apply_transform(images, **config))

    def test_result_is_independent_of_the_chunk_size(self, apply_transform, images, config, monkeypatch):
        expected = apply_transform(images, **config)
        monkeypatch.setattr(backend, "MAX_CHUNK_PIXELS", 2 * 20 * 24)
        assert torch.equal(apply_transform(images, **config), expected)

    def test_result_depends_on_the_seed_except_for_resize(self, apply_transform, images, config):
        is_equal = torch.equal(apply_transform(images, seed=0, **config), apply_transform(images, seed=1, **config))
        assert is_equal == (config["type"] == "Resize")


def test_builtin_transforms_read_no_data_from_the_device():
    images = torch.empty((100, 16, 16, 3), dtype=torch.uint8, device="meta")  # Reading a meta tensor raises.
    assert apply_pipeline(BUILTIN_CONFIGS, images).shape == (100, 9, 9, 3)


class TestPerImageExample:
    CONFIGS = [dict(type="RandomGrey", prob=0.5)]

    @pytest.fixture(autouse=True)
    def example_registry(self, monkeypatch):
        monkeypatch.setattr(TRANSFORMS, "_module_dict", {})
        runpy.run_path(str(Path(__file__).parents[2] / "examples" / "my_transform.py"))

    def test_only_a_fraction_of_the_images_is_converted_to_gray(self):
        result = apply_pipeline(self.CONFIGS)
        is_gray = (result == result[..., :1]).flatten(1).all(1)
        assert 20 < is_gray.sum() < 40
        assert torch.equal(result[~is_gray], IMAGES[~is_gray])

    def test_input_is_not_modified(self):
        images = IMAGES.clone()
        apply_pipeline(self.CONFIGS, images)
        assert torch.equal(images, IMAGES)

    def test_result_is_independent_of_the_rest_of_the_batch(self):
        assert torch.equal(apply_pipeline(self.CONFIGS)[:9], apply_pipeline(self.CONFIGS, IMAGES[:9]))

    def test_misspelled_option_is_rejected(self):
        with pytest.raises(SawtkError, match="Did you mean 'prob'"):
            Compose([dict(type="RandomGrey", probb=1)])


@pytest.mark.parametrize(
    ("transform", "message"),
    [
        (lambda images, rng: images / 255, "float32 tensor"),
        (lambda images, rng: images.permute(0, 3, 1, 2), r"\[60, 3, 8, 8\]"),
        (lambda images, rng: images[:1], r"\[1, 8, 8, 3\]"),
        (lambda images, rng: images.to("meta"), "on meta"),
        (lambda images, rng: images.numpy(), "numpy"),
        (lambda images, rng: None, "NoneType"),
        (per_image(lambda image, rng: image / 255), "float64 array"),
        (per_image(lambda image, rng: image[..., 0]), r"\[8, 8\]"),
        (per_image(lambda image, rng: image[: rng.integers(1, 8)]), "same size"),
    ],
)
def test_compose_rejects_an_invalid_transform_result(transform, message):
    with pytest.raises(SawtkError, match=f"(custom_transform|<lambda>) returned .*{message}"):
        apply_pipeline([register_transform(transform)])


def test_compose_rejects_float_images():
    with pytest.raises(SawtkError, match="Pass a uint8 tensor"):
        apply_pipeline([dict(type="RandomFlip")], IMAGES.float())


def test_compose_rejects_a_config_that_is_not_a_list():
    with pytest.raises(SawtkError, match="expected a list"):
        Compose(dict(type="RandomFlip"))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (dict(type="RandomCorp"), "Did you mean 'RandomCrop'"),
        (dict(type="RandomCrop", mode="zero"), "Did you mean 'zeros'"),
        (dict(type="RandomCrop", padding=1.5), "padding must be .* at least 0"),
        (dict(type="RandomFlip", prob=50), "number from 0 to 1"),
        (dict(type="RandomFlip", direction="x"), "Choose from: horizontal, vertical"),
        (dict(type="RandomResizedCrop", scale=(1, 0.5)), "low <= high"),
        (dict(type="RandomResizedCrop", scale=(0, 1)), "scale must be from 0.001 to 1"),
        (dict(type="Resize"), "needs a value for 'size'"),
        (dict(type="RandAugment", policy="SAW"), "Did you mean 'saw'"),
        (dict(type="RandAugment", magnitude=31), "from 0 to 30"),
        (dict(type="RandAugment", num_ops="3"), "num_ops must be .* at least 0"),
        (dict(type="RandAugment", color=False), "Did you mean 'colour'"),
        (dict(type="RandAugment", colour="no"), "True or False"),
        (dict(type="Cutout", size=16), "from 0 to 1, but is 16"),
        (dict(type="Cutout", fill=0), "three integers"),
        (dict(type="Cutout", fill=(0, 0, 256)), "from 0 to 255"),
    ],
)
def test_compose_rejects_an_invalid_option_when_built(config, message):
    with pytest.raises(SawtkError, match=message):
        Compose([config])
