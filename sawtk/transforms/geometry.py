"""Cropping, flipping and resizing, from which weak views are composed."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
import torch
import torch.nn.functional as F

from sawtk.errors import SawtkError
from sawtk.options import Count, Fraction, NonNegativeInt, Range, parse_interval
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms import backend
from sawtk.transforms.cutout import sample_points


@TRANSFORMS.register_module()
class RandomCrop:
    """Pads each side by `padding` pixels ('zeros' or 'reflect'), and crops a random window of the original size."""

    def __init__(self, padding: NonNegativeInt = 4, mode: Literal["zeros", "reflect"] = "zeros") -> None:
        self.padding = padding
        self.reflect = mode == "reflect"

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        shorter_side = min(images.shape[1:3])
        if self.reflect and self.padding >= shorter_side:
            raise SawtkError(
                f"RandomCrop.padding is {self.padding}, but mode='reflect' needs a padding below {shorter_side}, "
                "the shorter side of the image. Lower it, or use mode='zeros'."
            )
        corners = (sample_points(rng) * (2 * self.padding + 1)).astype(np.int64)
        for subset in backend.iter_subsets(images):
            subset.crop_padded_images(corners[subset.rows], self.padding, self.reflect)
        return images


@TRANSFORMS.register_module()
class RandomFlip:
    """Flips each image with probability `prob`, in the 'horizontal' or the 'vertical' direction."""

    def __init__(self, prob: Fraction = 0.5, direction: Literal["horizontal", "vertical"] = "horizontal") -> None:
        self.prob = prob
        self.direction = direction

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        for subset in backend.iter_subsets(images, rng.uniform() < self.prob):
            subset.flip_images(self.direction == "horizontal")
        return images


@TRANSFORMS.register_module()
class RandomResizedCrop:
    """Crops a random box and resizes it bilinearly to the size of the image.

    The box's fraction of the area is uniform in `scale`. Its aspect ratio, relative to the image's, is
    log-uniform over the ratios from 3/4 to 4/3 at which the box fits. Torchvision instead resamples a
    box that does not fit, which makes large boxes less frequent.
    """

    def __init__(self, scale: Sequence[float] = (0.5, 1.0)) -> None:
        self.scale = parse_interval(
            "RandomResizedCrop.scale", scale, Annotated[float, Range(0.001, 1, "from 0.001 to 1")]
        )

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        image_size = np.array([images.shape[2], images.shape[1]])
        area_fractions = rng.uniform(*self.scale)
        aspect_ratios = np.maximum(area_fractions, 3 / 4) ** rng.uniform(-1, 1)
        side_fractions = np.sqrt(np.stack([area_fractions * aspect_ratios, area_fractions / aspect_ratios], axis=1))
        sides = np.rint(image_size * side_fractions).clip(min=1)
        starts = np.floor(sample_points(rng) * (image_size - sides + 1))
        boxes = np.hstack([starts, starts + sides]).astype(np.int64)
        for subset in backend.iter_subsets(images):
            subset.resize_crops(boxes[subset.rows])
        return images


@TRANSFORMS.register_module()
class Resize:
    """Resizes to `size` x `size` pixels, bilinearly and with antialiasing, as Pillow does."""

    def __init__(self, size: Count) -> None:
        self.image_size = size

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        if images.shape[1:3] == (self.image_size, self.image_size):
            return images
        return torch.cat([self._resize_chunk(chunk) for chunk in images.split(backend.get_chunk_size(images))])

    def _resize_chunk(self, images: torch.Tensor) -> torch.Tensor:
        channels_first = images.permute(0, 3, 1, 2)
        if not backend.uses_cpu_kernels(images):
            channels_first = channels_first.float()  # Only the CPU has a uint8 kernel.
        resized = F.interpolate(channels_first, self.image_size, mode="bilinear", antialias=True)
        return resized.round_().to(torch.uint8).permute(0, 2, 3, 1)
