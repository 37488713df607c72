"""Partitions a slide's tiles into spatial blocks, so that a class on one slide can be cross-validated."""

from collections.abc import Iterator

import numpy as np

GAP = -1
"""The block index of a tile between two blocks."""
BLOCKS_PER_CLASS = 5
MAX_GAP_SHARE = 1 / 3
"""The fraction of each class's tiles that the gaps may take."""


def assign_blocks(grid_indices: np.ndarray, labels: np.ndarray, split_labels: np.ndarray) -> np.ndarray:
    """Return the block index `[N]` of each tile, or `GAP`. No two tiles of different blocks touch.

    Blocks are bisected along a row or column until each of `split_labels` is in `BLOCKS_PER_CLASS` of them, or until
    no further cut is possible.

    Args:
        grid_indices: `[N, 2]`, the column and row of each tile.
        labels: `[N]`, negative for an unlabeled tile.
    """
    blocks = np.zeros(len(labels), int)
    is_labeled = labels >= 0
    max_gap_counts = np.bincount(labels[is_labeled]) * MAX_GAP_SHARE
    for _ in range(BLOCKS_PER_CLASS - 1):
        for label in split_labels:
            if len(np.setdiff1d(blocks[labels == label], GAP)) >= BLOCKS_PER_CLASS:
                continue
            cuts = _iter_cuts(grid_indices[is_labeled], labels[is_labeled], blocks[is_labeled], label, max_gap_counts)
            if cut := max(cuts, default=None):
                _, block, axis, index = cut
                is_in_block = blocks == block
                blocks[is_in_block & (grid_indices[:, axis] > index)] = blocks.max() + 1
                blocks[is_in_block & (grid_indices[:, axis] == index)] = GAP
    return blocks


def _iter_cuts(
    grid_indices: np.ndarray, labels: np.ndarray, blocks: np.ndarray, label: int, max_gap_counts: np.ndarray
) -> Iterator[tuple[int, int, int, int]]:
    """Yield the score, block, axis and grid index of each cut that leaves tiles of `label` on both sides.

    The score is the count of those tiles on the smaller side, minus the count of labeled tiles in the new gap.
    """
    gap_counts = np.bincount(labels[blocks == GAP], minlength=len(max_gap_counts))
    for block in np.setdiff1d(blocks[labels == label], GAP).tolist():
        for axis, indices in enumerate(grid_indices[blocks == block].T):
            line_counts = np.zeros((indices.max() + 1, len(max_gap_counts)), int)  # [lines, K]
            np.add.at(line_counts, (indices, labels[blocks == block]), 1)
            counts = line_counts[:, label]
            smaller_counts = np.minimum(counts.cumsum() - counts, counts.sum() - counts.cumsum())
            is_valid = (smaller_counts > 0) & (gap_counts + line_counts <= max_gap_counts).all(1)
            for index in np.flatnonzero(is_valid).tolist():
                yield int(smaller_counts[index] - line_counts[index].sum()), block, axis, index
