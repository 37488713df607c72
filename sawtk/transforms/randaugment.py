"""RandAugment (Cubuk et al., 2020), with the policies of FixMatch and of SAW."""

from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
import torch

from sawtk.options import Fraction, NonNegativeInt, Range
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms import affine, color
from sawtk.transforms.backend import iter_subsets
from sawtk.transforms.cutout import fill_squares, sample_points

MAX_MAGNITUDE = 30


class Operation(NamedTuple):
    """An in-place function (None is the identity), the range of its value, and whether the value has a random sign."""

    function: Callable[..., None] | None
    low: float = 0
    high: float = 0
    is_signed: bool = False


class Policy(NamedTuple):
    """The operations that change color or intensity, and those that only move or mask pixels."""

    color: list[Operation]
    spatial: list[Operation]


_ENHANCEMENTS = (color.adjust_brightness, color.adjust_contrast, color.adjust_saturation, color.adjust_sharpness)
POLICIES = {
    "fixmatch": Policy(
        color=[
            Operation(color.apply_autocontrast),
            Operation(color.equalize_histogram),
            Operation(color.posterize_images, 4, 8),
            Operation(color.solarize_images, 0, 256),
            *(Operation(function, 0.05, 0.95) for function in _ENHANCEMENTS),
        ],
        spatial=[
            Operation(None),
            Operation(affine.rotate_images, -30, 30),
            Operation(affine.shear_x, -0.3, 0.3),
            Operation(affine.shear_y, -0.3, 0.3),
            Operation(affine.translate_x, -0.3, 0.3),
            Operation(affine.translate_y, -0.3, 0.3),
        ],
    ),
    "saw": Policy(
        color=[
            Operation(color.apply_autocontrast),
            Operation(color.equalize_histogram),
            Operation(color.invert_images),
            Operation(color.posterize_images, 0, 4),
            Operation(color.solarize_images, 0, 256),
            Operation(color.solarize_with_offset, 0, 110),
            *(Operation(function, 0.1, 1.9) for function in _ENHANCEMENTS),
        ],
        spatial=[
            Operation(fill_squares, 0, 40),
            Operation(affine.rotate_images, 0, 30, is_signed=True),
            Operation(affine.shear_x, 0, 0.3, is_signed=True),
            Operation(affine.shear_y, 0, 0.3, is_signed=True),
            Operation(affine.translate_x_pixels, 0, 100, is_signed=True),
            Operation(affine.translate_y_pixels, 0, 100, is_signed=True),
        ],
    ),
}


@TRANSFORMS.register_module()
class RandAugment:
    """Applies `num_ops` operations to each image, sampled with replacement.

    Args:
        policy: 'fixmatch' has the 14 operations of FixMatch and USB, each at a uniformly random value
            in its range. 'saw' has the 16 of ildoonet/pytorch-randaugment, which the SAW authors use,
            each at low + (high - low) magnitude / 30.
        num_ops: The number of operations to sample per image.
        magnitude: From 0 to 30, for 'saw' only. Low values are still strong: 4 posterizes to one bit, and
            translates by 13 pixels regardless of the image size.
        prob: The probability that a sampled operation is applied.
        colour: False omits all operations that change color or intensity, for data whose
            classes differ in color or intensity.
    """

    def __init__(
        self,
        policy: Literal["fixmatch", "saw"] = "fixmatch",
        num_ops: NonNegativeInt = 3,
        magnitude: Annotated[float, Range(0, MAX_MAGNITUDE, f"a number from 0 to {MAX_MAGNITUDE}")] = 4,
        prob: Fraction = 1.0,
        colour: bool = True,
    ) -> None:
        self.policy = policy
        self.num_ops = num_ops
        self.magnitude = magnitude
        self.prob = prob
        self.operations = (POLICIES[policy].color if colour else []) + POLICIES[policy].spatial

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        for _ in range(self.num_ops):
            self._apply_random_operation(images, rng)
        return images

    def _apply_random_operation(self, images: torch.Tensor, rng: SampleRNG) -> None:
        # Each image consumes the same count of random numbers, so its result is independent of the rest of the batch.
        operation_indices = np.where(rng.uniform() < self.prob, rng.integers(len(self.operations)), -1)
        uniform_samples = rng.uniform()
        centers = sample_points(rng)
        for index, operation in enumerate(self.operations):
            if operation.function is None:
                continue
            for subset in iter_subsets(images, operation_indices == index):
                extra_arguments = [centers[subset.rows]] if operation.function is fill_squares else []
                values = self._compute_values(operation, uniform_samples[subset.rows])
                operation.function(subset, values, *extra_arguments)

    def _compute_values(self, operation: Operation, uniform_samples: np.ndarray) -> np.ndarray:
        """Return the operation's values. `uniform_samples` set the strength for 'fixmatch' and the sign for 'saw'."""
        span = operation.high - operation.low
        if self.policy == "fixmatch":
            return operation.low + span * uniform_samples
        value = operation.low + span * self.magnitude / MAX_MAGNITUDE
        return np.where(uniform_samples < 0.5, -value if operation.is_signed else value, value)
