"""A dataset of precomputed features from .npz files."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.datasets.dataset import Dataset, RowStore, Splits, Views
from sawtk.datasets.file_entries import FileEntry, build_splits, resolve_entries, separate_splits
from sawtk.errors import SawtkError
from sawtk.files import large_arrays
from sawtk.files.cache import compute_short_hash
from sawtk.files.feature_rows import FeatureRows
from sawtk.files.features import FeatureTable, check_width, format_row_name, read_features
from sawtk.files.listings.labels import normalize_group, normalize_name
from sawtk.files.listings.listing import Listing
from sawtk.registry import DATASETS


@DATASETS.register_module()
class FeatureFiles(Dataset):
    """Rows of features, whose classes are their sorted labels. Identical rows are deduplicated.

    Args:
        labeled: An .npz file with `features` `[N, D]`, `labels` `[N]` and optionally `groups` `[N]`.
            A row without a label is unlabeled.
        unlabeled: A file with `features` and optionally `groups`.
        val: A file like `labeled`, for validation.
        extra_classes: Labels that are classes although they resemble a missing value.
    """

    def __init__(
        self,
        labeled: str,
        unlabeled: str | None = None,
        val: str | None = None,
        extra_classes: list | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if self.views != Views() or options.get("cached_views"):
            raise SawtkError("FeatureFiles has no images to augment. Remove data.views and data.cached_views.")
        paths = {"labeled": labeled, "unlabeled": unlabeled, "val": val}
        self.paths = {
            split_name: str(Path(path).expanduser().absolute())
            for split_name, path in paths.items()
            if path is not None
        }
        self.extra_classes = [str(name) for name in extra_classes or ()]

    def load(self) -> Splits:
        tables = self._read_tables()
        listings = {
            split_name: build_row_listing(self.paths[split_name], table) for split_name, table in tables.items()
        }
        excluded_rows: dict[str, str] = {}
        notes: list[str] = []
        entries_by_split = resolve_entries(
            list(listings.items()), self.extra_classes, "none", excluded_rows, notes, "row"
        )
        if not entries_by_split["labeled"]:
            raise SawtkError(f"No row in {self.paths['labeled']} has a label. Fill in its labels array.")
        features = FeatureRows.concatenate([table.features for table in tables.values()])
        row_names = (name for listing in listings.values() for name in listing.paths)
        _assign_rows(entries_by_split.values(), dict(zip(row_names, itertools.count())), hash_rows(features))
        labeled, unlabeled, val = entries_by_split.values()
        labeled, unlabeled, val = separate_splits(labeled, unlabeled, val, excluded_rows, "row")
        if "val" in self.paths and not val:
            raise SawtkError(
                f"Every validation row in {self.paths['val']} has no label, duplicates a labeled row or shares a group "
                "with one. Use different rows."
            )
        splits = build_splits(labeled, unlabeled, val, functools.partial(_select_rows, features))
        return dataclasses.replace(splits, left_out=excluded_rows, notes=notes, has_pixels=False)

    def _read_tables(self) -> dict[str, FeatureTable]:
        """Return the contents of each split's file. All have the same width."""
        tables = {}
        for split_name, path in self.paths.items():
            needs_labels = split_name != "unlabeled"
            table = tables[split_name] = read_features(path, ("labels", "groups") if needs_labels else ("groups",))
            if needs_labels and "labels" not in table.columns:
                raise SawtkError(
                    f"{path} has no array named 'labels', which data.{split_name} needs. "
                    "Write it with numpy.savez(path, features=..., labels=...)."
                )
            width, expected_width = table.features.shape[1], tables["labeled"].features.shape[1]
            check_width(format_row_name(path, 0), width, self.paths["labeled"], expected_width)
        return tables


def build_row_listing(path: str, table: FeatureTable) -> Listing:
    """Return a listing whose paths are the names of the file's rows."""
    row_names = [format_row_name(path, index) for index in range(len(table.features))]
    listing = Listing(path, str(Path(path).parent), "list", row_names)
    missing_values = [""] * len(row_names)
    listing.labels = list(map(functools.cache(normalize_name), table.columns.get("labels", missing_values)))
    listing.groups = list(map(functools.cache(normalize_group), table.columns.get("groups", missing_values)))
    for row_name, label in zip(row_names, listing.labels, strict=True):
        if label is not None:
            listing.label_locations.setdefault(label, row_name)
    return listing


def hash_rows(features: FeatureRows) -> list[str]:
    """Return hashes that are equal for equal values of any type. Adding 0.0 turns -0.0 into 0.0."""
    chunks = (np.add(features[rows], 0.0, dtype=np.float64) for rows in large_arrays.iter_row_slices(features.shape))
    return [compute_short_hash(row.tobytes()).hex() for chunk in chunks for row in chunk]


def _assign_rows(splits: Iterable[list[FileEntry]], rows_by_name: dict[str, int], digests: list[str]) -> None:
    """Set the `row` and `digest` of each entry in place, so that no second list of entries is in memory."""
    for entries in splits:
        for index, entry in enumerate(entries):
            row = rows_by_name[entry.path]
            entries[index] = FileEntry(entry.path, entry.label, entry.group, row, digests[row])


def _select_rows(features: FeatureRows, rows: list[int]) -> RowStore:
    """Return `rows` as an array, which can be copied to a GPU once, or as a view of the files if they are large."""
    selection = dataclasses.replace(features, rows=np.array(rows))
    return selection if len(rows) * features.shape[1] > large_arrays.MAX_IN_MEMORY_VALUES else selection[:]
