"""The geometric operations of RandAugment, with nearest-neighbor sampling and black fill as in Pillow.

Each takes an `ImageSubset` of n images and an array `[n]` of values, and modifies the images in place.
"""

import numpy as np

from sawtk.transforms.image_subset import FIXED_POINT_ONE, ImageSubset


def rotate_images(images: ImageSubset, degrees: np.ndarray) -> None:
    """Rotate counterclockwise about the center."""
    radians = np.radians(degrees)
    cos, sin = np.cos(radians), np.sin(radians)
    x, y = images.width / 2, images.height / 2
    _warp_images(images, cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y)


def shear_x(images: ImageSubset, slopes: np.ndarray) -> None:
    """Shear horizontally, with the top edge fixed."""
    _warp_images(images, 1, slopes, 0, 0, 1, 0)


def shear_y(images: ImageSubset, slopes: np.ndarray) -> None:
    """Shear vertically, with the left edge fixed."""
    _warp_images(images, 1, 0, 0, slopes, 1, 0)


def translate_x_pixels(images: ImageSubset, offsets: np.ndarray) -> None:
    """Translate left by `offsets` pixels."""
    _warp_images(images, 1, 0, offsets, 0, 1, 0)


def translate_y_pixels(images: ImageSubset, offsets: np.ndarray) -> None:
    """Translate up by `offsets` pixels."""
    _warp_images(images, 1, 0, 0, 0, 1, offsets)


def translate_x(images: ImageSubset, fractions: np.ndarray) -> None:
    """Translate left by `fractions` of the width."""
    translate_x_pixels(images, fractions * images.width)


def translate_y(images: ImageSubset, fractions: np.ndarray) -> None:
    """Translate up by `fractions` of the height."""
    translate_y_pixels(images, fractions * images.height)


def _warp_images(images: ImageSubset, *coefficients: np.ndarray | float) -> None:
    """Sample the output point (x, y) from the input point (a x + b y + c, d x + e y + f), for `coefficients` a to f.

    Pixels are sampled at their centers in Pillow's fixed-point format, so that ties round as in Pillow.
    """
    matrices = np.empty((len(images.rows), 2, 3))
    for index, coefficient in enumerate(coefficients):
        matrices[:, index // 3, index % 3] = coefficient
    matrices[..., 2] += (matrices[..., 0] + matrices[..., 1]) / 2
    images.warp_affine(np.rint(matrices * FIXED_POINT_ONE).astype(np.int32))
