"""Stratified folds and validation splits that share no group with the training images."""

import dataclasses
import heapq
from collections.abc import Iterable, Sequence

import numpy as np

from sawtk.datasets.dataset import Split, Splits
from sawtk.files.listings.groups import merge_groups
from sawtk.randomness import SampleRNG

NO_FOLD = -1
"""The fold index of images that are never held out."""
NO_PAIRS = np.empty((0, 2), int)


def get_group_ids(split: Split, groups: Sequence[str | None] | None) -> np.ndarray:
    """Return the group ID `[N]` of each image of `split`. Each image without a group has a unique ID."""
    group_ids: dict[str | int, int] = {}
    keys = ((groups and groups[row]) or row for row in split.rows.tolist())
    return np.array([group_ids.setdefault(key, len(group_ids)) for key in keys])


def assign_folds(labels: np.ndarray, group_ids: np.ndarray, fold_count: int, seed: int) -> np.ndarray:
    """Return the fold index `[N]` of each image, stratified by `labels` and constant within each group.

    If all images of a class are in one fold, their groups get `NO_FOLD`, so that every fold trains on every class.
    """
    class_counts = np.zeros((group_ids.max() + 1, labels.max() + 1))  # [group count, K]
    np.add.at(class_counts, (group_ids, labels), 1)
    group_fractions = class_counts / class_counts.sum(0)
    group_count, num_classes = group_fractions.shape
    group_order = np.lexsort((SampleRNG(seed, np.arange(group_count)).bits(), -group_fractions.max(1)))
    fold_fractions = np.zeros((fold_count, num_classes))
    group_folds = np.empty(group_count, int)
    for group_id in group_order:
        # Select the fold with the smallest fractions of this group's classes, and break ties by the total fraction.
        overlaps = (fold_fractions @ group_fractions[group_id]).round(12)
        group_folds[group_id] = np.lexsort((fold_fractions.sum(1), overlaps))[0]
        fold_fractions[group_folds[group_id]] += group_fractions[group_id]
    for label in np.flatnonzero((fold_fractions > 0).sum(0) == 1):
        group_folds[class_counts[:, label] > 0] = NO_FOLD
    return group_folds[group_ids]


def merge_group_ids(group_ids: np.ndarray, pairs: Iterable[Sequence[int]]) -> np.ndarray:
    """Merge the groups of each pair of image indices. Return IDs `[N]` renumbered from 0, in the same order."""
    ids = group_ids.tolist()
    roots = merge_groups((ids[first], ids[second]) for first, second in pairs)
    return np.unique([roots.get(group_id, group_id) for group_id in ids], return_inverse=True)[1]


def exclude_groups(groups: Sequence[str | None], excluded_groups: Iterable[str | None]) -> np.ndarray:
    """Return a boolean mask `[N]` that is False for each of `groups` in `excluded_groups`. None is never excluded."""
    if not (excluded_names := set(excluded_groups) - {None}):
        return np.ones(len(groups), bool)
    return ~np.fromiter(map(excluded_names.__contains__, groups), bool, len(groups))


def exclude_from_pool(splits: Splits, duplicate_pairs: np.ndarray = NO_PAIRS) -> Splits:
    """Remove from the pool the near-duplicates of validation images, and the groups of both.

    Args:
        duplicate_pairs: `[N, 2]`, each a labeled or validation row and its near-duplicate's row in the pool.
    """
    pool = splits.unlabeled
    groups = splits.groups
    duplicate_rows = duplicate_pairs[np.isin(duplicate_pairs[:, 0], splits.val.rows), 1]
    is_retained = ~np.isin(pool.rows, duplicate_rows)
    if groups:
        is_retained &= exclude_groups(groups, (groups[row] for row in (*splits.val.rows, *duplicate_rows)))[pool.rows]
    return dataclasses.replace(splits, unlabeled=pool[is_retained])


def withhold_rows(splits: Splits, rows: np.ndarray) -> Splits:
    """Move `rows` from `unlabeled` to `withheld`."""
    is_withheld = np.isin(splits.unlabeled.rows, rows)
    return dataclasses.replace(splits, unlabeled=splits.unlabeled[~is_withheld], withheld=splits.unlabeled[is_withheld])


def hold_out_images(splits: Splits, is_held_out: np.ndarray, duplicate_pairs: np.ndarray = NO_PAIRS) -> Splits:
    """Move the labeled images where `is_held_out` is True to validation, and apply `exclude_from_pool`."""
    labeled = splits.labeled[~is_held_out]
    val = splits.labeled[is_held_out]
    return exclude_from_pool(dataclasses.replace(splits, labeled=labeled, val=val), duplicate_pairs)


def sample_stratified(labels: np.ndarray, count: int) -> np.ndarray:
    """Return about `count` sorted indices, as evenly spread over the classes as their sizes allow.

    Each class gets at least 5 indices, or all of its images. A larger sample includes every smaller one.
    """
    order = np.lexsort((SampleRNG(0, np.arange(len(labels))).bits(), labels))
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return np.flatnonzero(ranks <= np.sort(ranks)[:count].max(initial=4))


def sample_pool(splits: Splits, count: int) -> Split:
    """Return at most `count` unlabeled images, in their order. A sample includes every smaller one.

    They are chosen by their hashes if the dataset has any, so that adding other images changes the sample little.
    """
    pool = splits.unlabeled
    if count >= len(pool):
        return pool
    if not splits.keys:
        return pool[np.sort(np.argsort(SampleRNG(0, pool.rows).bits())[:count])]
    keys = list(map(splits.keys.__getitem__, pool.rows.tolist()))
    return pool[np.array(sorted(heapq.nsmallest(count, range(len(keys)), key=keys.__getitem__)), int)]
