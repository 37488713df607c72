"""Finds clusters of near-duplicates: a feature search yields candidate pairs, and a pixel comparison verifies them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from sawtk.datasets.dataset import RowStore, Split
from sawtk.datasets.folds import NO_PAIRS, merge_group_ids
from sawtk.datasets.pixel_matching import PixelMatcher
from sawtk.errors import SawtkError
from sawtk.files.threads import map_in_threads

NEIGHBOR_COUNT = 3
POOL_NEIGHBOR_COUNT = 2
CHUNK_VALUES = 2**24
MIN_CHAIN_IMAGES = 11
CHAIN_CLASS_FRACTION = 0.8
FeatureReader = Callable[[np.ndarray], Tensor]
"""Returns the features `[N, D]` of the given rows."""


class NearDuplicates:
    """The near-duplicates within `split`. `match_pool` also finds those between `split` and a pool.

    A chain is a large cluster that covers most of a class or mixes classes. Its images share a subject rather than
    a source, so they are compared again strictly, and the pairs of a chain that remains are discarded.

    Attributes:
        pairs: `[N, 2]`, the indices into `split` of confirmed near-duplicates.
        is_chained: Whether each image of `split` was in a chain.
    """

    def __init__(self, images: RowStore, split: Split, read_features: FeatureReader) -> None:
        self.split = split
        self.is_chained = np.zeros(len(split), bool)
        self._matcher = PixelMatcher(images, split.rows)
        feature_index = _FeatureIndex(read_features, split.rows)
        self.pairs = self._find_pairs(feature_index, np.ones(len(split), bool))
        self.is_chained = self._find_chains()
        strict_pairs = self._find_pairs(feature_index, self.is_chained)
        self.pairs = np.concatenate([self._drop_pairs(self.is_chained), strict_pairs])
        self._is_discarded = self._find_chains()
        self.pairs = self._drop_pairs(self._is_discarded)

    @property
    def clusters(self) -> np.ndarray:
        """The cluster ID `[N]` of each image of `split`. An image without near-duplicates has a unique ID."""
        return merge_group_ids(np.arange(len(self.split)), self.pairs.tolist())

    def match_pool(self, pool_rows: np.ndarray, read_features: FeatureReader) -> np.ndarray:
        """Return `[N, 2]`, each a row of `split` and the row of a near-duplicate in the pool.

        Each pool image is a candidate for its `POOL_NEIGHBOR_COUNT` nearest images of `split`. An image's candidates
        are compared in descending order of similarity, until `NEIGHBOR_COUNT` consecutive comparisons fail. The number
        of pixel comparisons therefore grows with `split` and with the matches, but not with the pool.
        """
        if not len(pool_rows):
            return NO_PAIRS
        feature_index = _FeatureIndex(read_features, self.split.rows)
        similarities, neighbors = feature_index.search_rows(pool_rows, POOL_NEIGHBOR_COUNT)
        order = np.lexsort((-similarities.ravel(), neighbors.ravel()))
        boundaries = np.searchsorted(neighbors.ravel()[order], np.arange(1, len(self.split)))
        candidates = np.split(pool_rows[order // neighbors.shape[1]], boundaries)

        def match_candidates(image_index: int) -> list[tuple[int, int]]:
            row = int(self.split.rows[image_index])
            matches = []
            failure_count = 0
            for pool_row in map(int, candidates[image_index]):
                if self._matcher.is_match(row, pool_row, self.is_chained[image_index]):
                    matches.append((row, pool_row))
                    failure_count = 0
                elif (failure_count := failure_count + 1) == NEIGHBOR_COUNT:
                    break
            return matches

        return _collect_pairs(match_candidates, np.flatnonzero(~self._is_discarded).tolist())

    def _find_pairs(self, feature_index: "_FeatureIndex", is_included: np.ndarray) -> np.ndarray:
        """Check each included image against its nearest neighbors in other clusters, while its cluster grows."""

        def match_pair(pair: tuple[int, int]) -> list[tuple[int, int]]:
            first_row, second_row = self.split.rows[list(pair)].tolist()
            return [pair] if self._matcher.is_match(first_row, second_row, self.is_chained[pair[0]]) else []

        pairs = NO_PAIRS
        clusters = np.arange(len(self.split))
        queries = np.flatnonzero(is_included)
        checked_pairs: set[tuple[int, int]] = set()
        while len(queries):
            candidate_pairs = {
                (min(query, neighbor), max(query, neighbor))
                for query, neighbor in feature_index.search_other_clusters(queries, clusters, NEIGHBOR_COUNT)
                if is_included[neighbor]
            }
            matches = _collect_pairs(match_pair, sorted(candidate_pairs - checked_pairs))
            checked_pairs |= candidate_pairs
            pairs = np.concatenate([pairs, matches])
            clusters = merge_group_ids(clusters, matches.tolist())
            queries = np.flatnonzero(np.isin(clusters, clusters[matches]))
        return pairs

    def _find_chains(self) -> np.ndarray:
        clusters = self.clusters
        labels = self.split.labels
        class_counts = np.bincount(labels)
        is_chained = np.zeros(len(labels), bool)
        for cluster in np.flatnonzero(np.bincount(clusters) >= MIN_CHAIN_IMAGES):
            cluster_counts = np.bincount(labels[clusters == cluster])
            covers_class = cluster_counts.max() > CHAIN_CLASS_FRACTION * class_counts[cluster_counts.argmax()]
            mixes_classes = cluster_counts.max() < CHAIN_CLASS_FRACTION * cluster_counts.sum()
            is_chained[clusters == cluster] = covers_class or mixes_classes
        return is_chained

    def _drop_pairs(self, is_dropped: np.ndarray) -> np.ndarray:
        return self.pairs[~is_dropped[self.pairs[:, 0]]]


class _FeatureIndex:
    """Exact cosine search among the whitened features of `rows`, in chunks of bounded size.

    Whitening attenuates the directions common to a class, so that a duplicate ranks above the rest of its class.
    """

    def __init__(self, read_features: FeatureReader, rows: np.ndarray) -> None:
        self._read_features = read_features
        features = self._load_features(rows)
        self._mean = features.mean(0)
        centered = features - self._mean
        variances, directions = torch.linalg.eigh((centered.T @ centered).double())
        shrinkage = variances.sum() / min(features.shape) + 1e-12
        self._projection = (directions / (variances.clamp(min=0) + shrinkage).sqrt()).float()
        self._vectors = self._whiten_features(features)
        self._chunk_size = max(CHUNK_VALUES // max(features.shape), 1)

    def search_rows(self, rows: np.ndarray, neighbor_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the similarities and indices `[N, neighbor_count]` of the nearest neighbors of each of `rows`."""
        similarities = np.empty((len(rows), neighbor_count), np.float32)
        neighbors = np.empty((len(rows), neighbor_count), int)
        for start in range(0, len(rows), self._chunk_size):
            chunk = slice(start, start + self._chunk_size)
            nearest = (self._whiten_features(self._load_features(rows[chunk])) @ self._vectors.T).topk(neighbor_count)
            similarities[chunk] = nearest.values.cpu().numpy()
            neighbors[chunk] = nearest.indices.cpu().numpy()
        return similarities, neighbors

    def search_other_clusters(
        self, queries: np.ndarray, clusters: np.ndarray, neighbor_count: int
    ) -> Iterator[list[int]]:
        """Yield `[query, neighbor]` for each query's `neighbor_count` nearest neighbors outside its cluster."""
        cluster_ids = torch.from_numpy(clusters).to(self._vectors.device)
        for chunk in torch.from_numpy(queries).to(self._vectors.device).split(self._chunk_size):
            similarities = self._vectors[chunk] @ self._vectors.T
            similarities.masked_fill_(cluster_ids[chunk, None] == cluster_ids, -torch.inf)
            values, neighbors = similarities.topk(min(neighbor_count, len(clusters)))
            yield from torch.stack([chunk[:, None].expand_as(neighbors), neighbors], 2)[values.isfinite()].tolist()

    def _load_features(self, rows: np.ndarray) -> Tensor:
        return self._read_features(rows).float().nan_to_num()

    def _whiten_features(self, features: Tensor) -> Tensor:
        return torch.nn.functional.normalize((features - self._mean) @ self._projection)


def _collect_pairs(find_matches: Callable[..., list[tuple[int, int]]], items: list) -> np.ndarray:
    """Run `find_matches` on each item in threads, and return all the pairs that it returns as `[N, 2]`."""
    pairs = []
    results = map_in_threads(find_matches, items)
    for result in tqdm(results, "finding near-duplicates", len(items), leave=False, disable=None if items else True):
        if isinstance(result, SawtkError):
            raise result
        pairs += result
    return np.array(pairs, int).reshape(-1, 2)
