"""Pipelines of transforms, and the adapter for transforms that take one image at a time."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from sawtk.errors import SawtkError
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms import backend


class Compose:
    """Applies the transforms in `configs` in order, without modifying the input tensor."""

    def __init__(self, configs: Sequence[Mapping[str, Any]]) -> None:
        if not isinstance(configs, list | tuple):
            raise SawtkError(f"The transform pipeline is {configs!r}, expected a list. Use [dict(type=...), ...].")
        self.transforms = [TRANSFORMS.build(config) for config in configs]
        self.names = [config["type"] for config in configs]

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        if not self.transforms:
            return images
        if not _is_image_batch(images):
            raise SawtkError(f"The transform input is {_describe_value(images)}. Pass a uint8 tensor [N, H, W, 3].")
        image_count = len(images)
        device = images.device
        images = backend.copy_images(images)
        for name, transform in zip(self.names, self.transforms, strict=True):
            images = transform(images, rng)
            if not (_is_image_batch(images) and len(images) == image_count and images.device == device):
                raise SawtkError(
                    f"Transform {name} returned {_describe_value(images)}. "
                    f"Return a uint8 tensor [{image_count}, H, W, 3] on {device}; the model normalizes it."
                )
            images = images.contiguous()
        return images


def per_image(function: Callable[..., np.ndarray]) -> Callable[..., torch.Tensor]:
    """Wrap `function(image, rng, **options) -> image` as a batch transform.

    `image` is a uint8 array `[H, W, 3]` and `rng` is a `numpy.random.Generator` seeded for that image.
    The function runs on the host, so on a GPU each batch is copied to the host and back.
    """

    @functools.wraps(function)
    def transform_batch(images: torch.Tensor, rng: SampleRNG, **options: Any) -> torch.Tensor:
        pairs = zip(images.cpu().numpy(), map(np.random.default_rng, rng.bits()), strict=True)
        results = [np.asarray(function(image, image_rng, **options)) for image, image_rng in pairs]
        for result in results:
            if result.dtype != np.uint8 or result.shape != (*results[0].shape[:2], 3):
                raise SawtkError(
                    f"Transform {function.__name__} returned {_describe_value(result)}. "
                    "Return a uint8 array [H, W, 3], of the same size for every image."
                )
        return torch.from_numpy(np.stack(results)).to(images.device)

    return transform_batch


def _is_image_batch(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.uint8 and value.shape[3:] == (3,)


def _describe_value(value: object) -> str:
    if isinstance(value, torch.Tensor):
        return f"a {value.dtype} tensor {list(value.shape)} on {value.device}"
    if isinstance(value, np.ndarray):
        return f"a numpy {value.dtype} array {list(value.shape)}"
    return f"a {type(value).__name__}"
