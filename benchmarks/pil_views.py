"""The SAW authors' views of one CIFAR-10 image, implemented with Pillow and torchvision.

The baseline of the training-step benchmark uses them. Each view is a normalized float tensor `[3, H, W]`.
"""

import random
from collections.abc import Callable

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageEnhance, ImageOps
from torchvision import transforms

MAGNITUDE = 4 / 30
ENHANCEMENT_FACTOR = 0.1 + 1.8 * MAGNITUDE


def _randomize_sign(value: float) -> float:
    return random.choice((-value, value))


def _apply_affine(image: Image.Image, *matrix: float) -> Image.Image:
    return image.transform(image.size, Image.Transform.AFFINE, matrix)


def _apply_solarize_add(image: Image.Image) -> Image.Image:
    brightened_pixels = np.clip(np.asarray(image) + 110 * MAGNITUDE, 0, 255).astype(np.uint8)
    return ImageOps.solarize(Image.fromarray(brightened_pixels), 128)


def _apply_cutout(image: Image.Image) -> Image.Image:
    cutout_size = 40 * MAGNITUDE
    left, top = (max(0, int(random.uniform(0, length) - cutout_size / 2)) for length in image.size)
    image = image.copy()
    ImageDraw.Draw(image).rectangle((left, top, left + cutout_size, top + cutout_size), (125, 123, 114))
    return image


OPERATIONS: list[Callable[[Image.Image], Image.Image]] = [
    ImageOps.autocontrast,
    ImageOps.equalize,
    ImageOps.invert,
    lambda image: ImageOps.posterize(image, max(1, int(4 * MAGNITUDE))),
    lambda image: ImageOps.solarize(image, int(256 * MAGNITUDE) + 1),
    _apply_solarize_add,
    lambda image: ImageEnhance.Brightness(image).enhance(ENHANCEMENT_FACTOR),
    lambda image: ImageEnhance.Contrast(image).enhance(ENHANCEMENT_FACTOR),
    lambda image: ImageEnhance.Color(image).enhance(ENHANCEMENT_FACTOR),
    lambda image: ImageEnhance.Sharpness(image).enhance(ENHANCEMENT_FACTOR),
    _apply_cutout,
    lambda image: image.rotate(_randomize_sign(30 * MAGNITUDE)),
    lambda image: _apply_affine(image, 1, _randomize_sign(0.3 * MAGNITUDE), 0, 0, 1, 0),
    lambda image: _apply_affine(image, 1, 0, 0, _randomize_sign(0.3 * MAGNITUDE), 1, 0),
    lambda image: _apply_affine(image, 1, 0, _randomize_sign(100 * MAGNITUDE), 0, 1, 0),
    lambda image: _apply_affine(image, 1, 0, 0, 0, 1, _randomize_sign(100 * MAGNITUDE)),
]

_WEAK_TRANSFORM = transforms.Compose(
    [
        transforms.RandomCrop(32, padding=4),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
    ]
)


def make_weak_view(image: Image.Image) -> torch.Tensor:
    """Zero-pad `image` by 4 px, then crop, flip and normalize it."""
    return _WEAK_TRANSFORM(image)


def make_strong_view(image: Image.Image) -> torch.Tensor:
    """Apply RandAugment (3 operations, magnitude 4), the weak transform and a 16 x 16 Cutout."""
    for operation in random.choices(OPERATIONS, k=3):
        image = operation(image)
    view = make_weak_view(image)
    row, column = (random.randrange(length) for length in view.shape[1:])
    view[:, max(0, row - 8) : row + 8, max(0, column - 8) : column + 8] = 0
    return view
