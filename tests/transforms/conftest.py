import numpy as np
import pytest
import torch

from sawtk.randomness import SampleRNG
from sawtk.transforms import Compose, backend


@pytest.fixture(params=["opencv", "torch"])
def each_backend(request, monkeypatch):
    """Run the test with the OpenCV primitives, and with the PyTorch primitives that a GPU uses."""
    monkeypatch.setattr(backend, "uses_cpu_kernels", lambda images: images.is_cpu and request.param == "opencv")


@pytest.fixture
def make_noise():
    def make_noise(count, height=20, width=24):
        """Return random images that have no zero level."""
        return torch.from_numpy(np.random.default_rng(0).integers(1, 256, (count, height, width, 3), np.uint8))

    return make_noise


@pytest.fixture
def apply_transform(each_backend):
    def apply_transform(images, seed=0, first_position=0, **config):
        return Compose([config])(images, SampleRNG(seed, first_position + np.arange(len(images))))

    return apply_transform


@pytest.fixture
def measure_changed_fraction(apply_transform):
    def measure_changed_fraction(images, **config):
        return (apply_transform(images, **config) != images).flatten(1).any(1).float().mean().item()

    return measure_changed_fraction
