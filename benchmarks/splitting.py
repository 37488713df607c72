"""Imbalanced splits of any labeled images, for the benchmarks of `fit`."""

from pathlib import Path

import numpy as np

from sawtk.files.listings.listing import read_labeled_listing

MANY_CLASSES = 10


def read_source(source: Path) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Return the paths, labels and groups. An image without a group is a group of its own."""
    listing = read_labeled_listing(source)
    groups = [group or path for group, path in zip(listing.groups, listing.paths, strict=True)]
    return listing.paths, np.array(listing.labels), np.array(groups)


def split_indices(labels: np.ndarray, groups: np.ndarray, seed: int) -> dict[str, np.ndarray]:
    """Make a third of each class's groups the `test` set. Of the rest, 15% are `labeled`, and the others the `pool`.

    With at least `MANY_CLASSES` classes, the training images are cut to an imbalance ratio of 8, and 25% are labeled.
    """
    rng = np.random.default_rng(seed)
    names, counts = np.unique(labels, return_counts=True)
    class_groups = [rng.permutation(np.unique(groups[labels == name])) for name in names]
    is_test = np.isin(groups, np.concatenate([items[: len(items) // 3] for items in class_groups]))
    labeled, pool = [], []
    for rank, name in enumerate(names[np.argsort(-counts, kind="stable")]):
        indices = rng.permutation(np.flatnonzero((labels == name) & ~is_test))
        if len(names) >= MANY_CLASSES:
            indices = indices[: max(12, int(counts.max() * 2 / 3 / 8 ** (rank / (len(names) - 1))))]
        labeled_count = max(3, round(len(indices) * (0.25 if len(names) >= MANY_CLASSES else 0.15)))
        labeled.append(indices[:labeled_count])
        pool.append(indices[labeled_count:])
    return {"labeled": np.concatenate(labeled), "pool": np.concatenate(pool), "test": np.flatnonzero(is_test)}
