"""Assigns the tiles of indexed slides to groups, and samples them per slide and class."""

from collections.abc import Sequence

import numpy as np

from sawtk.datasets.dataset import NO_LABEL
from sawtk.datasets.slide_tiles_blocks import GAP, assign_blocks
from sawtk.datasets.slide_tiles_index import IndexedSlide, encode_positions
from sawtk.randomness import SampleRNG, derive_seed


def find_single_group_labels(slides: Sequence[IndexedSlide]) -> list[int]:
    """Return the class indices whose tiles all belong to one slide or patient."""
    groups_by_label: dict[int, set[str]] = {}
    for slide in slides:
        for label in np.setdiff1d(slide.labels, NO_LABEL).tolist():
            groups_by_label.setdefault(label, set()).add(slide.source.group)
    return sorted(label for label, groups in groups_by_label.items() if len(groups) == 1)


def assign_tile_groups(slide: IndexedSlide, block_labels: Sequence[int]) -> list[str | None]:
    """Return each tile's group: that of the slide or, if it has one of `block_labels`, a block. None marks a gap."""
    if not len(labels := np.intersect1d(slide.labels, block_labels)):
        return [slide.source.group] * len(slide.labels)
    blocks = assign_blocks(slide.grid_indices, slide.labels, labels)
    return [None if block == GAP else f"block {block} of {slide.source.stem}" for block in blocks.tolist()]


def sample_tiles(
    slide: IndexedSlide,
    is_eligible: np.ndarray,
    max_labeled_count: int | None,
    max_unlabeled_count: int | None,
    seed: int,
) -> np.ndarray:
    """Return the sorted indices of a sample of the eligible tiles, with at most `max_labeled_count` per class.

    A tile's rank depends only on `seed`, the slide's content and its position. So a sample includes every smaller one,
    and further annotations change it little.
    """
    order = np.argsort(SampleRNG(derive_seed(seed, "tiles", slide.digest), encode_positions(slide.boxes)).bits())
    order = order[is_eligible[order]]
    samples = [
        order[slide.labels[order] == label][: max_unlabeled_count if label == NO_LABEL else max_labeled_count]
        for label in np.union1d(slide.labels, NO_LABEL)
    ]
    return np.sort(np.concatenate(samples))


def find_tile_limit(counts: Sequence[int], total: float, minimum: int) -> int:
    """Return the largest limit on each of `counts` that keeps their sum within `total`, but at least `minimum`."""
    for index, count in enumerate(sorted(counts)):
        if count > (limit := total / (len(counts) - index)):
            return max(int(limit), minimum)
        total -= count
    return max([minimum, *counts])
