"""Applies the near-duplicate search to the splits of `fit`."""

import dataclasses
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from sawtk.datasets import ImageSource, Split, Splits
from sawtk.datasets.folds import NO_PAIRS, exclude_from_pool, get_group_ids, merge_group_ids
from sawtk.datasets.near_duplicates import NearDuplicates
from sawtk.errors import SawtkError
from sawtk.workflows.fit.feature_table import FeatureTable

CLUSTER_COLUMNS = ("cluster", "split", "path", "label")


class DuplicateSearch:
    """Finds the near-duplicates among the labeled and validation images, whose features are in `table`.

    Attributes:
        splits: The splits of `images`, without the validation images whose group includes a labeled image. Groups
            that a pair of near-duplicates connects are merged.
        seconds: The time that the search took.
    """

    def __init__(self, images: ImageSource, table: FeatureTable) -> None:
        start_time = time.monotonic()
        self._images = images
        self._pool_pairs = NO_PAIRS
        splits = images.splits
        split = splits.labeled + splits.val
        self._duplicates = NearDuplicates(splits.images, split, table.select_output)
        group_ids = merge_group_ids(get_group_ids(split, splits.groups), self._duplicates.pairs.tolist())
        labeled_group_ids, val_group_ids = np.split(group_ids, [len(splits.labeled)])
        is_separate = ~np.isin(val_group_ids, labeled_group_ids)
        if len(splits.val) and not is_separate.any():
            raise SawtkError(
                f"Each of the {len(splits.val)} validation images is a near-duplicate of a labeled image, or shares a "
                "group with one. Pass other images to --val, or omit it."
            )
        groups = _rename_groups(splits.groups or [None] * len(splits.images), split.rows, group_ids)
        self.splits = dataclasses.replace(splits, val=splits.val[is_separate], groups=groups)
        self.seconds = time.monotonic() - start_time

    def match_pool(self, pool_rows: np.ndarray, table: FeatureTable) -> np.ndarray:
        """Return the pairs that `exclude_from_pool` takes. `table` has `pool_rows`, and those of the first table."""
        self._pool_pairs = self._duplicates.match_pool(pool_rows, table.select_output)
        return self._pool_pairs

    def apply_to(self, splits: Splits, pool: Split) -> Splits:
        """Return any decoding of the same `splits` with `pool`, and with this search's groups and validation images."""
        return dataclasses.replace(splits, unlabeled=pool, val=self.splits.val, groups=self.splits.groups)

    def exclude_validation_matches(self, splits: Splits) -> Splits:
        """Return `splits` without the pool images that match a validation image. `left_out` lists each exclusion."""
        filtered_splits = exclude_from_pool(splits, self._pool_pairs)
        exclusion_reasons = dict(splits.left_out)
        for original_split, filtered_split, matched_split_name in (
            (self._images.splits.val, splits.val, "labeled"),
            (splits.unlabeled, filtered_splits.unlabeled, "validation"),
        ):
            reason = f"It or its group has a near-duplicate among the {matched_split_name} images."
            for row in np.setdiff1d(original_split.rows, filtered_split.rows).tolist():
                exclusion_reasons[self._get_path(row)] = reason
        return dataclasses.replace(filtered_splits, left_out=exclusion_reasons)

    def summarize_clusters(self) -> tuple[dict[str, int], list[list[Any]]]:
        """Return the counts for `comparison.json`, and a row of `CLUSTER_COLUMNS` per image in a cluster."""
        splits = self._images.splits
        split = self._duplicates.split
        pairs = np.concatenate([split.rows[self._duplicates.pairs], self._pool_pairs])
        rows, indices = np.unique(pairs, return_inverse=True)
        clusters = merge_group_ids(np.arange(len(rows)), indices.reshape(-1, 2).tolist()) if len(rows) else rows
        split_by_row = dict.fromkeys(splits.labeled.rows.tolist(), "labeled")
        split_by_row |= dict.fromkeys(splits.val.rows.tolist(), "val")
        label_by_row = {int(row): splits.classes[label] for row, label in zip(split.rows, split.labels, strict=True)}
        table: list[list[Any]] = [
            [cluster + 1, split_by_row.get(row, "unlabeled"), self._get_path(row), label_by_row.get(row)]
            for cluster, row in sorted(zip(clusters.tolist(), rows.tolist(), strict=True))
        ]
        split_counts = Counter(split_name for _, split_name, _, _ in table)
        cluster_labels = {(cluster, label) for cluster, _, _, label in table if label is not None}
        label_counts = Counter(cluster for cluster, _ in cluster_labels)
        counts = {
            "clusters": len(label_counts),
            **{split_name: split_counts[split_name] for split_name in ("labeled", "val", "unlabeled")},
            "label_conflicts": sum(count > 1 for count in label_counts.values()),
            "chained": int(self._duplicates.is_chained.sum()),
        }
        return counts, table

    def _get_path(self, row: int) -> str:
        return self.splits.names[row] if self.splits.names else str(row)


class SkippedDuplicateSearch:
    """Replaces `DuplicateSearch` for tiles, whose groups already keep neighbors together.

    Tiles of one grid share no pixels, and the dataset rejects copies of a slide. A search would only match blank tiles,
    and so merge the groups of unrelated slides.
    """

    seconds = 0.0

    def __init__(self, splits: Splits) -> None:
        self.splits = splits

    def match_pool(self, pool_rows: np.ndarray, table: FeatureTable) -> np.ndarray:
        return NO_PAIRS

    def apply_to(self, splits: Splits, pool: Split) -> Splits:
        return dataclasses.replace(splits, unlabeled=pool)

    def exclude_validation_matches(self, splits: Splits) -> Splits:
        return splits

    def summarize_clusters(self) -> tuple[None, list[list[Any]]]:
        return None, []


def _rename_groups(groups: Sequence[str | None], rows: np.ndarray, group_ids: np.ndarray) -> list[str | None]:
    """Return `groups` with one name for each of `group_ids`, which belong to `rows`. Other rows follow their group."""
    name_by_row = {row: f"merged {group_id}" for row, group_id in zip(rows.tolist(), group_ids.tolist(), strict=True)}
    name_by_group = {groups[row]: name for row, name in name_by_row.items()}
    return [
        name_by_row.get(row) or (group and name_by_group.get(group, f"given {group}"))
        for row, group in enumerate(groups)
    ]
