"""Cutout (DeVries and Taylor, 2017)."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
import torch

from sawtk.errors import SawtkError
from sawtk.options import Fraction, Range, check_value, parse_interval
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms.backend import iter_subsets
from sawtk.transforms.image_subset import ImageSubset

DEFAULT_FILL = (125, 123, 114)  # CIFAR-10's mean color, which normalization maps to about zero.


@TRANSFORMS.register_module()
class Cutout:
    """Fills a square that has a uniformly random center, clipped at the border.

    Args:
        size: The square's side as a fraction of the image's shorter side, or `(low, high)` to sample
            it uniformly for each image.
        fill: The square's (red, green, blue) color.
    """

    def __init__(self, size: float | Sequence[float] = 0.5, fill: Sequence[int] = DEFAULT_FILL) -> None:
        self.side_fraction_range = parse_interval("Cutout.size", size, Fraction)
        if not isinstance(fill, list | tuple) or len(fill) != 3:
            raise SawtkError(f"Cutout.fill is {fill!r}. Use three integers (red, green, blue).")
        for level in fill:
            check_value("Cutout.fill", Annotated[int, Range(0, 255, "integers from 0 to 255")], level)
        self.fill = list(fill)

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        sides = rng.uniform(*self.side_fraction_range) * min(images.shape[1:3])
        centers = sample_points(rng)
        for subset in iter_subsets(images):
            fill_squares(subset, sides[subset.rows], centers[subset.rows], self.fill)
        return images


def sample_points(rng: SampleRNG) -> np.ndarray:
    """Return uniformly random points `[N, (x, y)]`, as fractions of the width and the height."""
    return np.stack([rng.uniform(), rng.uniform()], axis=1)


def fill_squares(
    images: ImageSubset, sides: np.ndarray, centers: np.ndarray, fill: Sequence[int] = DEFAULT_FILL
) -> None:
    """Fill squares of round(`sides`) pixels around `centers` `[n, (x, y)]`, which are fractions of the image size."""
    image_size = np.array([images.width, images.height])
    sides = np.rint(sides).astype(np.int64)[:, None]
    starts = (centers * image_size).astype(np.int64) - sides // 2
    boxes = np.hstack([np.maximum(starts, 0), np.minimum(starts + sides, image_size)])
    images.fill_boxes(boxes, np.array(fill, np.uint8))
