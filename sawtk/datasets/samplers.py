"""Samplers, which are pure functions from a seed and stream positions `[N]` to image indices `[N]`."""

import functools

import numpy as np

from sawtk.randomness import SampleRNG


def sample_shuffled(seed: int, image_count: int, positions: np.ndarray) -> np.ndarray:
    """Return the values at ascending `positions` of an infinite sequence of permutations of `range(image_count)`."""
    first_pass = int(positions[0]) // image_count
    last_pass = int(positions[-1]) // image_count
    return _generate_permutations(seed, image_count, first_pass, last_pass)[positions - first_pass * image_count]


@functools.lru_cache(maxsize=4)
def _generate_permutations(seed: int, image_count: int, first_pass: int, last_pass: int) -> np.ndarray:
    sort_keys = SampleRNG(seed, np.arange(first_pass * image_count, (last_pass + 1) * image_count)).bits()
    return sort_keys.reshape(-1, image_count).argsort(1).ravel()


def sample_balanced(seed: int, labels: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Sample a class uniformly, then an index into `labels` of that class, with replacement."""
    class_counts = np.bincount(labels)
    rng = SampleRNG(seed, positions)
    classes = rng.integers(len(class_counts))
    offsets_in_class = (rng.uniform() * class_counts[classes]).astype(np.int64)
    return labels.argsort(kind="stable")[(class_counts.cumsum() - class_counts)[classes] + offsets_in_class]
