"""Batched image augmentation on the training device.

A transform is a function or class in TRANSFORMS, called as `transform(images, rng) -> images`.
`images` is a contiguous uint8 RGB tensor `[N, H, W, 3]`, which the transform may overwrite: `Compose`
passes it a copy. The result for an image depends only on that image and on its random sequence in `rng`.
"""

from sawtk.transforms.compose import Compose, per_image
from sawtk.transforms.cutout import Cutout
from sawtk.transforms.geometry import RandomCrop, RandomFlip, RandomResizedCrop, Resize
from sawtk.transforms.microscopy import RandomDihedral, StainJitter
from sawtk.transforms.randaugment import RandAugment

__all__ = [
    "Compose",
    "Cutout",
    "RandAugment",
    "RandomCrop",
    "RandomDihedral",
    "RandomFlip",
    "RandomResizedCrop",
    "Resize",
    "StainJitter",
    "per_image",
]
