"""Fits attention over tiles in closed form, from one label per bag."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from sawtk.backbones.tile_pooling import ATTENTION_RANK, TilePooling
from sawtk.datasets import Split

COVARIANCE_SAMPLE_SIZE = 2048
"""The number of tiles, evenly divided among the bags, that their covariance is estimated from."""
SHRINKAGE = 0.3
"""The multiple of the identity that is added to the tiles' correlation matrix."""
SHARPNESS = 2.0
"""The attention logit of a tile that lies one standard deviation from the center."""
ITERATION_COUNT = 2
_MIN_RELATIVE_SINGULAR_VALUE = 1e-3


@torch.no_grad()
def fit_attention(
    pooling: TilePooling, labeled: Split, read_bag: Callable[[int], Tensor], block_sizes: Sequence[int]
) -> None:
    """Set `pooling` to attend to the tiles that lie far out along the directions in which the classes differ.

    This alternates two steps: pool each bag, and compute Fisher's discriminant directions of the pooled features under
    the tiles' covariance. The first pooling attends to each bag's outliers, as a mean would dilute a rare tile.

    Args:
        read_bag: Returns the features `[T, D]` of the tiles of a row of `labeled`.
        block_sizes: The covariance is block diagonal, with blocks of these widths.
    """
    rows = labeled.rows.tolist()
    sample = torch.cat([_sample_tiles(read_bag(row), math.ceil(COVARIANCE_SAMPLE_SIZE / len(rows))) for row in rows])
    pooling.center.copy_(sample.mean(0))
    sample -= pooling.center
    variances = sample.square().mean(0)
    scales = (variances + 0.1 * variances.mean() + 1e-12).rsqrt()
    factors = [_factor_correlation(block) for block in (sample * scales).split(list(block_sizes), 1)]
    class_weights = nn.functional.one_hot(torch.from_numpy(labeled.labels)).T.to(sample)
    class_weights /= class_weights.sum(1, keepdim=True)

    def compute_outlier_logits(features: Tensor) -> Tensor:
        distances = ((features - features.mean(0)) * scales).norm(dim=1)
        return SHARPNESS * distances / (distances.std(correction=0) + 1e-6)

    compute_logits: Callable[[Tensor], Tensor] = compute_outlier_logits
    for _ in range(ITERATION_COUNT):
        pooled = torch.stack([compute_logits(features).softmax(0) @ features for features in map(read_bag, rows)])
        class_means = class_weights @ pooled
        blocks = ((class_means - class_means.mean(0)) * scales).split(list(block_sizes), 1)
        solutions = [torch.cholesky_solve(block.T, factor) for block, factor in zip(blocks, factors, strict=True)]
        _, singular_values, directions = torch.linalg.svd(torch.cat(solutions).T, full_matrices=False)
        directions = directions[singular_values > _MIN_RELATIVE_SINGULAR_VALUE * singular_values[0]]
        directions = directions[:ATTENTION_RANK] * scales
        deviations = (sample @ directions.T).square().mean(0).sqrt() + 1e-6
        pooling.projection.zero_()[: len(directions)] = SHARPNESS * directions / deviations[:, None]
        compute_logits = pooling.compute_attention_logits


def _sample_tiles(features: Tensor, count: int) -> Tensor:
    indices = np.linspace(0, len(features) - 1, min(count, len(features))).astype(int)
    return features[torch.from_numpy(indices).to(features.device)]


def _factor_correlation(features: Tensor) -> Tensor:
    """Return the Cholesky factor of the shrunk correlation matrix of standardized `features` `[N, D]`."""
    correlation = features.T @ features / len(features)
    correlation.diagonal().add_(SHRINKAGE)
    return torch.linalg.cholesky(correlation)
