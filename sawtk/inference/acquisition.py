"""Selects the images to label next: typical, uncertain ones of rare classes, unlike each other, and new classes."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from sawtk.errors import SawtkError
from sawtk.options import Count, check_value

DEFAULT_LABEL_BUDGET = 48
MAX_LABEL_BUDGET = 2000
TYPICALITY_NEIGHBOR_COUNT = 10
TYPICALITY_EXPONENT = 0.3
MIN_CLUSTER_SIZE = 5
MAX_CLUSTER_COUNT = 8
IMAGES_PER_CLUSTER = 4
CLUSTER_BUDGET_SHARE = 1 / 3
"""The largest fraction of the budget that goes to clusters, unless that is less than one image for each."""


def check_label_budget(label_budget: int) -> None:
    check_value("label_budget", Count, label_budget)
    if label_budget > MAX_LABEL_BUDGET:
        raise SawtkError(
            f"label_budget is {label_budget}, expected at most {MAX_LABEL_BUDGET}. Label in several rounds."
        )


class PoolSample(NamedTuple):
    """N pool images: their `indices` `[N]`, `features` `[N, D]`, balanced `probabilities` and `unknown_score`."""

    indices: Tensor
    features: Tensor
    probabilities: Tensor
    unknown_score: Tensor

    def select(self, index: Tensor) -> "PoolSample":
        return PoolSample(*(tensor[index] for tensor in self))


class Reservoir:
    """A weighted random sample of at most `capacity` rows from a sequence of batches, in bounded memory."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._rng = np.random.default_rng(0)
        self._batches: list[tuple[Tensor, PoolSample]] = []
        self._row_count = 0
        self._min_key = 0.0

    def add_batch(self, batch: PoolSample, weights: Tensor) -> None:
        """Offer the rows of `batch`. A row whose entry of `weights` is 0 is never retained."""
        keys = weights / torch.from_numpy(self._rng.exponential(size=len(weights)))
        is_retained = keys > self._min_key
        self._batches.append((keys[is_retained], batch.select(is_retained)))
        self._row_count += int(is_retained.sum())
        if self._row_count > 2 * self._capacity:
            self.collect_sample()

    def collect_sample(self) -> PoolSample:
        """Return the retained rows in their original order. At least one batch must have been added."""
        keys = torch.cat([keys for keys, _ in self._batches])
        sample = PoolSample(*map(torch.cat, zip(*(batch for _, batch in self._batches), strict=True)))
        if len(keys) > self._capacity:
            top_keys, indices = keys.topk(self._capacity)
            indices = indices.sort()[0]
            keys, sample, self._min_key = keys[indices], sample.select(indices), float(top_keys[-1])
        self._batches, self._row_count = [(keys, sample)], len(keys)
        return sample


def compute_priorities(sample: PoolSample, labeled_counts: Tensor) -> Tensor:
    """Return each image's uncertainty times its expected class rarity, `[N]`. It is positive."""
    return _compute_uncertainties(sample) * (sample.probabilities @ (1 / labeled_counts))


def _compute_uncertainties(sample: PoolSample) -> Tensor:
    """Return 1 minus the margin between the two most probable classes, discounted for unknown images."""
    first, second = sample.probabilities.topk(2)[0].T
    return ((1 - first + second) * (1 - sample.unknown_score)).clamp(min=1e-9)


def _compute_typicalities(similarities: Tensor) -> Tensor:
    """Return a power of each image's rank by the similarity of its neighbors. An outlier's label teaches little."""
    densities = similarities.topk(min(TYPICALITY_NEIGHBOR_COUNT + 1, len(similarities)))[0].sum(1).round(decimals=5)
    return torch.searchsorted(densities.sort()[0], densities, right=True) ** TYPICALITY_EXPONENT


def select_informative(sample: PoolSample, labeled_counts: Tensor, count: int) -> Tensor:
    """Return the indices into `sample` of up to `count` images, by descending priority.

    Each selected image counts as labeled with its probabilities, and lowers the priority of the images like it.
    """
    directions = nn.functional.normalize(sample.features - sample.features.mean(0))
    similarities = directions @ directions.T
    weights = _compute_uncertainties(sample) * _compute_typicalities(similarities)
    novelties = torch.ones_like(weights)
    selected = torch.empty(min(count, len(directions)), dtype=torch.long)
    for rank in range(len(selected)):
        priorities = weights * novelties * (sample.probabilities @ (1 / labeled_counts))
        priorities[selected[:rank]] = -1
        selected[rank] = index = priorities.argmax()
        labeled_counts = labeled_counts + sample.probabilities[index]
        novelties = novelties.minimum(1 - similarities[index].clamp(0, 1).square())
    return selected


def find_clusters(directions: Tensor, min_similarity: float) -> list[Tensor]:
    """Return the largest average-linkage clusters of unit vectors `[N, C]`, each as indices from its center outward.

    Two clusters merge while their mean cosine is at least `min_similarity`.
    """
    similarities = (directions @ directions.T).fill_diagonal_(-torch.inf).numpy()
    members = [[index] for index in range(len(directions))]
    while members and similarities.flat[flat_index := int(similarities.argmax())] >= min_similarity:
        kept, merged = divmod(flat_index, len(members))
        sizes = len(members[kept]), len(members[merged])
        similarities[kept] = similarities[:, kept] = np.average(similarities[[kept, merged]], 0, sizes)
        similarities[merged] = similarities[:, merged] = -np.inf
        members[kept], members[merged] = members[kept] + members[merged], []
    largest = sorted((item for item in members if len(item) >= MIN_CLUSTER_SIZE), key=len, reverse=True)
    clusters = map(torch.tensor, largest[:MAX_CLUSTER_COUNT])
    return [item[(directions[item] @ directions[item].mean(0)).argsort(descending=True)] for item in clusters]


def count_cluster_picks(cluster_count: int, label_budget: int) -> int:
    """Return the number of images to label from each cluster."""
    return max(1, min(IMAGES_PER_CLUSTER, int(label_budget * CLUSTER_BUDGET_SHARE / max(cluster_count, 1))))
