"""Augmentation for tiles of stained tissue, which have no upright orientation."""

import numpy as np
import torch

from sawtk.errors import SawtkError
from sawtk.options import Fraction
from sawtk.randomness import SampleRNG
from sawtk.registry import TRANSFORMS
from sawtk.transforms.backend import iter_subsets

# The RGB optical densities of hematoxylin, eosin and DAB.
STAIN_MATRIX = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])


@TRANSFORMS.register_module()
class StainJitter:
    """Maps each stain's concentration C to alpha * C + beta, with alpha in 1 +- `sigma` and beta in +- `sigma`.

    C = D / `STAIN_MATRIX`, for the optical density D = -ln(max(level, 1) / 255).
    """

    def __init__(self, sigma: Fraction = 0.05) -> None:
        self.sigma = sigma

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        noise = np.stack([rng.uniform(-self.sigma, self.sigma) for _ in range(6)], axis=1)
        matrices = (np.linalg.inv(STAIN_MATRIX) * (1 + noise[:, None, :3]) @ STAIN_MATRIX).astype(np.float32)
        offsets = (noise[:, None, 3:] @ STAIN_MATRIX).astype(np.float32)
        for subset in iter_subsets(images):
            rows = subset.to_device(subset.rows)
            matrix = subset.to_device(matrices[subset.rows])[..., None]
            log_levels = images[rows].flatten(1, 2).transpose(1, 2).contiguous().float().clamp_(min=1).div_(255).log_()
            # Elementwise, because autocast and TF32 would lower the precision of a matrix product.
            result = log_levels[:, :1] * matrix[:, 0] - subset.to_device(offsets[subset.rows]).transpose(1, 2)
            for channel in (1, 2):
                result += log_levels[:, channel, None] * matrix[:, channel]
            levels = result.exp_().mul_(255).round_().clamp_(max=255).to(torch.uint8)
            images[rows] = levels.transpose(1, 2).reshape(-1, *images.shape[1:])
        return images


@TRANSFORMS.register_module()
class RandomDihedral:
    """Applies one of the eight flips and right-angle rotations of a square image, with equal probability."""

    def __call__(self, images: torch.Tensor, rng: SampleRNG) -> torch.Tensor:
        if images.shape[1] != images.shape[2]:
            raise SawtkError(
                f"RandomDihedral needs square images, but they are {images.shape[2]} x {images.shape[1]} pixels. "
                "Put Resize before it."
            )
        choices = rng.integers(8)
        for bit, is_horizontal in ((1, True), (2, False)):
            for subset in iter_subsets(images, choices & bit > 0):
                subset.flip_images(is_horizontal)
        for subset in iter_subsets(images, choices >= 4):
            rows = subset.to_device(subset.rows)
            images[rows] = images[rows].transpose(1, 2)
        return images
