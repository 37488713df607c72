"""Scores how likely an image is to be of none of the classes, from its similarity to the training images."""

import math

import torch
from torch import Tensor, nn

UNKNOWN_THRESHOLD = 0.5
"""An image with at least this unknown score counts as of none of the classes."""
NEIGHBOR_COUNT = 3
MASKED_SIMILARITY = -2.0


def compute_distances(similarities: Tensor) -> Tensor:
    """Return the mean cosine distance `[N]` to the `NEIGHBOR_COUNT` nearest of R images, from `[N, R]`."""
    return 1 - similarities.topk(NEIGHBOR_COUNT)[0].mean(1)


def compute_density_ratios(labeled_similarities: Tensor, pool_similarities: Tensor, kernel: Tensor) -> Tensor:
    """Return the log ratio `[N]` of the pool's kernel density to that of the labeled images, up to a constant.

    `kernel` holds the inverse bandwidth, and a limit that keeps an image's copies in the pool from dominating.
    """
    pool_density = (kernel[0] * torch.minimum(pool_similarities, kernel[1])).logsumexp(1)
    return pool_density - (kernel[0] * labeled_similarities).logsumexp(1)


class UnknownDetector(nn.Module):
    """Maps features `[N, D]` and balanced logits `[N, K]` to the probability `[N]` of an unknown class.

    Its odds are the sum of two terms. One rises with the distance from the labeled images. The other exists only if the
    pool seems to hold unknown classes, and rises where the pool is denser than the labeled images explain.

    Args:
        labeled: Unit-length features `[R, C]` of labeled images. C is the number of leading columns that are compared.
        distance_line: The slope and intercept from `compute_distances` to the first term's log odds.
        class_similarity: The lower quartile of the similarity of two labeled images of one class.
        pool: Like `labeled`, for unlabeled images. Without it, the later arguments are None too.
        kernel: See `compute_density_ratios`.
        class_ratios: `[K]`, the density ratio that is usual for each class. It follows the pool's class distribution.
        ratio_line: The slope and intercept from the excess over that ratio to the second term's log odds.
    """

    labeled: Tensor
    distance_line: Tensor
    class_similarity: Tensor
    pool: Tensor | None
    kernel: Tensor
    class_ratios: Tensor
    ratio_line: Tensor

    def __init__(
        self,
        labeled: Tensor,
        distance_line: Tensor,
        class_similarity: Tensor,
        pool: Tensor | None = None,
        kernel: Tensor | None = None,
        class_ratios: Tensor | None = None,
        ratio_line: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.register_buffer("labeled", labeled)
        self.register_buffer("distance_line", distance_line)
        self.register_buffer("class_similarity", class_similarity)
        self.register_buffer("pool", pool)
        self.register_buffer("kernel", kernel)
        self.register_buffer("class_ratios", class_ratios)
        self.register_buffer("ratio_line", ratio_line)

    def normalize_features(self, features: Tensor) -> Tensor:
        """Return the compared columns of `features`, with unit length."""
        return nn.functional.normalize(features[:, : self.labeled.shape[1]])

    def forward(self, features: Tensor, logits: Tensor, is_excluded: Tensor | None = None) -> Tensor:
        """`is_excluded`, `[N, R]`, marks the labeled images that an image is not compared with."""
        features = self.normalize_features(features)
        similarities = features @ self.labeled.T
        if is_excluded is not None:
            similarities = similarities.masked_fill(is_excluded, MASKED_SIMILARITY)
        odds = _compute_odds(compute_distances(similarities), self.distance_line)
        if self.pool is not None:
            ratios = compute_density_ratios(similarities, features @ self.pool.T, self.kernel)
            odds = odds + _compute_odds(ratios - logits.softmax(1) @ self.class_ratios, self.ratio_line)
        return odds / (1 + odds)


def _compute_odds(values: Tensor, line: Tensor) -> Tensor:
    # The limit keeps the score below 1 in float32, so that confidences of unknown images still differ.
    return (line[0] * values + line[1]).clamp(max=math.log(1e5)).exp()
