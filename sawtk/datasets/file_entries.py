"""The path, label and group of each sample of an `ImageFiles` or `FeatureFiles` dataset, across all its sources."""

import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sawtk.datasets.dataset import NO_LABEL, RowStore, Split, Splits
from sawtk.datasets.folds import exclude_groups
from sawtk.errors import SawtkError
from sawtk.files.listings.corrections import Correction, LabelRow, correct_rows, extract_corrections
from sawtk.files.listings.groups import assign_groups, merge_groups
from sawtk.files.listings.labels import LabelOccurrence, check_labels
from sawtk.files.listings.listing import Listing, check_columns_exist, read_labeled_listing, read_unlabeled_listing
from sawtk.files.listings.read_options import ReadOptions


@dataclass
class FileSources(ReadOptions):
    """The sources of each split: one directory or list file, or a list of them."""

    labeled: str | list
    unlabeled: str | list | None = None
    val: str | list | None = None

    def list_sources(self) -> list[tuple[str, str]]:
        """Return a (split name, path) pair for each directory or list file."""
        paths_by_split = {"labeled": self.labeled, "unlabeled": self.unlabeled, "val": self.val}
        return [
            (split_name, path)
            for split_name, paths in paths_by_split.items()
            for path in ([paths] if isinstance(paths, str) else paths or ())
        ]


class FileEntry(NamedTuple):
    path: str
    label: str | None
    group: str | None
    row: int = -1
    """The index into the decoded images or the features. It is set after decoding, as is `digest`."""
    digest: str = ""
    """A hash of the pixels or the features."""
    previous_label: str | None = None
    """The previous_label cell of the entry's row."""
    corrections: tuple[Correction, ...] = ()
    """The corrections of `path` in all sources. `label` is their result."""


def list_files(files: FileSources, excluded_files: dict[str, str], notes: list[str]) -> dict[str, list[FileEntry]]:
    """Return the labeled, unlabeled and val entries. A row of a labeled list that has no label is an unlabeled entry.

    Args:
        excluded_files: Receives the reason for each file or directory of a source that has no entry.
        notes: Receives a message for each inference about image roots, missing labels and groups.
    """
    split_listings = list(_read_sources(files))
    check_columns_exist([listing for _, listing in split_listings], files)
    entries_by_split = resolve_entries(
        split_listings, files.extra_classes, files.group_by, excluded_files, notes, "image"
    )
    if not entries_by_split["labeled"]:
        raise SawtkError(
            f"No image in {files.labeled} has a label. Fill in the label column, or use class directories."
        )
    return entries_by_split


def resolve_entries(
    split_listings: list[tuple[str, Listing]],
    extra_classes: Iterable[str],
    group_by: int | str,
    excluded_files: dict[str, str],
    notes: list[str],
    noun: str,
) -> dict[str, list[FileEntry]]:
    """Check the labels and groups of (split name, listing) pairs, and return the entries by split name.

    `noun` is the word for a sample in messages. `excluded_files` and `notes` are as in `list_files`.
    """
    listings = [listing for _, listing in split_listings]
    notes += _resolve_labels(listings, extra_classes, noun)
    notes += [note for listing in listings for note in listing.notes]
    corrections, corrected_labels = extract_corrections(listings, notes)
    notes += assign_groups(listings, group_by)  # It compares the uncorrected labels with the directory names.
    for listing, labels in zip(listings, corrected_labels, strict=True):
        listing.labels = labels
    entries_by_split = _collect_entries(split_listings, corrections, excluded_files, noun)
    # The caller reports that no sample has a label. With corrections, `correct_copies` has the final labels.
    if entries_by_split["labeled"] and not corrections:
        _check_val_labels(entries_by_split["val"], entries_by_split["labeled"], noun)
    return entries_by_split


def correct_copies(
    labeled: list[FileEntry], unlabeled: list[FileEntry], val: list[FileEntry]
) -> tuple[list[FileEntry], list[FileEntry], list[FileEntry]]:
    """Return the splits after applying each correction to all the entries with the same `digest`."""
    entries = labeled + unlabeled + val
    indices_by_digest: dict[str, list[int]] = {
        entry.digest: [] for entry in entries if entry.corrections or entry.previous_label
    }
    if not indices_by_digest:
        return labeled, unlabeled, val
    for index, entry in enumerate(entries):
        if entry.digest in indices_by_digest:
            indices_by_digest[entry.digest].append(index)
    redundant_indices = set()
    for indices in indices_by_digest.values():
        rows = [LabelRow(entries[index].label, entries[index].previous_label) for index in indices]
        corrections = sorted({correction for index in indices for correction in entries[index].corrections})
        for index, (label, is_redundant) in zip(indices, correct_rows(rows, corrections), strict=True):
            entries[index] = entries[index]._replace(label=label)
            if is_redundant:
                redundant_indices.add(index)
    val_start = len(entries) - len(val)
    labeled, unlabeled, val = [], [], []
    for index, entry in enumerate(entries):
        if index not in redundant_indices:
            (unlabeled if entry.label is None else labeled if index < val_start else val).append(entry)
    if not labeled:
        raise SawtkError("The rows with a previous_label remove every label. Fill in their label column.")
    _check_val_labels(val, labeled, "image")
    return labeled, unlabeled, val


def _resolve_labels(listings: list[Listing], extra_classes: Iterable[str], noun: str) -> list[str]:
    """Check the labels across `listings`, replace missing-value markers with None in place, and return the notes."""
    declared_classes = {*extra_classes, *(label for listing in listings for label in listing.new_classes)}
    label_uses = [
        LabelOccurrence(label, listing.source_type, location)
        for listing in listings
        for label, location in listing.label_locations.items()
    ]
    if not (missing_markers := check_labels(label_uses, declared_classes)):
        return []
    for listing in listings:
        listing.labels = [None if label in missing_markers else label for label in listing.labels]
    return [
        f"{noun.capitalize()}s labeled {sorted(missing_markers)} are unlabeled. "
        "To keep such a class, use --extra-classes."
    ]


def _collect_entries(
    split_listings: list[tuple[str, Listing]],
    corrections: dict[str, tuple[Correction, ...]],
    excluded_files: dict[str, str],
    noun: str,
) -> dict[str, list[FileEntry]]:
    """Return the entries by split name, given (split name, listing) pairs and the corrections by path."""
    entries_by_split: dict[str, list[FileEntry]] = {"labeled": [], "unlabeled": [], "val": []}
    for split_name, listing in split_listings:
        excluded_files |= listing.skip_reasons
        entries: Iterable[FileEntry] = map(FileEntry, listing.paths, listing.labels, listing.groups)
        if corrections or listing.previous_labels:
            entries = [
                entry._replace(
                    previous_label=listing.previous_labels.get(index), corrections=corrections.get(entry.path, ())
                )
                for index, entry in enumerate(entries)
            ]
        for entry in entries:
            if entry.label is None and split_name == "val" and not entry.corrections:
                excluded_files[entry.path] = f"It is a validation {noun} without a label."
            else:
                entries_by_split[split_name if entry.label is not None else "unlabeled"].append(entry)
    if excluded_files:
        # A path that one source skips can be an entry of another source, or a list file that is a source.
        for _, listing in split_listings:
            excluded_files.pop(listing.source, None)
        for entry in itertools.chain(*entries_by_split.values()):
            excluded_files.pop(entry.path, None)
    return entries_by_split


def _check_val_labels(val: list[FileEntry], labeled: list[FileEntry], noun: str) -> None:
    classes = {entry.label for entry in labeled}
    for entry in val:
        if entry.label not in classes:
            raise SawtkError(
                f"The validation {noun} {entry.path} has the class {entry.label!r}, which no labeled {noun} has. "
                f"Add a labeled {noun} of that class, or correct the label."
            )


def _read_sources(files: FileSources) -> Iterator[tuple[str, Listing]]:
    """Yield (split name, listing) pairs. A directory that is itself a source is not read as a class of its parent."""
    sources = files.list_sources()
    source_paths = {os.path.realpath(Path(source).expanduser()) for _, source in sources}
    for split_name, source in sources:
        if split_name == "unlabeled":
            yield split_name, read_unlabeled_listing(source, files)
        else:
            yield split_name, read_labeled_listing(source, files, source_paths)


def separate_splits(
    labeled: list[FileEntry],
    unlabeled: list[FileEntry],
    val: list[FileEntry],
    excluded_files: dict[str, str],
    noun: str = "image",
) -> tuple[list[FileEntry], list[FileEntry], list[FileEntry]]:
    """Return the splits without duplicate images or shared groups, and add each removed path to `excluded_files`."""
    labeled, unlabeled, val = _unify_groups(labeled, unlabeled, val)
    labeled = _drop_duplicates(labeled, [], excluded_files, f"a labeled {noun}", noun)
    val = _drop_shared_groups(val, labeled, excluded_files)
    val = _drop_duplicates(val, labeled, excluded_files, f"a labeled or validation {noun}", noun)
    unlabeled = _drop_shared_groups(unlabeled, val, excluded_files)
    unlabeled = _drop_duplicates(unlabeled, labeled + val, excluded_files, f"another {noun}", noun)
    return labeled, unlabeled, val


def build_splits(
    labeled: list[FileEntry],
    unlabeled: list[FileEntry],
    val: list[FileEntry],
    select_rows: Callable[[list[int]], RowStore],
) -> Splits:
    """Return `Splits` whose rows are the labeled, unlabeled and val entries, in that order.

    `select_rows` returns the images or features for the `row` of each entry.
    """
    classes = tuple(sorted({str(entry.label) for entry in labeled}))
    class_indices: dict[str | None, int] = {name: index for index, name in enumerate(classes)}
    entries = labeled + unlabeled + val
    labels = np.array([class_indices.get(entry.label, NO_LABEL) for entry in entries], np.int64)
    all_rows = Split(np.arange(len(entries)), labels)
    val_start = len(labeled) + len(unlabeled)
    return Splits(
        classes,
        images=select_rows([entry.row for entry in entries]),
        labeled=all_rows[: len(labeled)],
        unlabeled=all_rows[len(labeled) : val_start],
        val=all_rows[val_start:],
        val_name="validation",
        digest=hashlib.sha256("".join(entry.digest for entry in entries).encode()).hexdigest(),
        names=[entry.path for entry in entries],
        groups=[entry.group for entry in entries],
        keys=[entry.digest for entry in entries],
    )


def _unify_groups(*splits: list[FileEntry]) -> tuple[list[FileEntry], ...]:
    """Assign the group of an image to its ungrouped duplicates, and merge two groups that contain the same image."""
    groups_by_digest: dict[str, dict[str, None]] = {}
    for entry in (entry for split in splits for entry in split if entry.group is not None):
        groups_by_digest.setdefault(entry.digest, {})[str(entry.group)] = None
    if not groups_by_digest:
        return splits
    # An image that occurs in many groups, such as a blank tile, is no evidence that they are related.
    merged_groups = merge_groups(list(groups) for groups in groups_by_digest.values() if len(groups) == 2)

    def replace_group(entry: FileEntry) -> FileEntry:
        group = entry.group or next(iter(groups_by_digest.get(entry.digest, ())), None)
        group = group and merged_groups.get(group, group)
        return entry if group == entry.group else entry._replace(group=group)

    return tuple(list(map(replace_group, split)) for split in splits)


def _drop_duplicates(
    entries: list[FileEntry],
    previous_entries: list[FileEntry],
    excluded_files: dict[str, str],
    description: str,
    noun: str,
) -> list[FileEntry]:
    """Return the `entries` whose digest occurs neither in `previous_entries` nor in a preceding entry.

    `description` refers to the first occurrence in the reason that is added to `excluded_files`.
    """
    entries_by_digest = {entry.digest: entry for entry in previous_entries}
    unique_entries = []
    for entry in entries:
        original = entries_by_digest.setdefault(entry.digest, entry)
        if original is entry:
            unique_entries.append(entry)
        elif entry.label not in (None, original.label):
            list_remedy = ", or list it with the wrong label in a previous_label column" if noun == "image" else ""
            raise SawtkError(
                f"{original.path} and {entry.path} are the same {noun}, labeled {original.label!r} and "
                f"{entry.label!r}. Remove one of them, or correct its label{list_remedy}."
            )
        elif entry.path != original.path or (entry.label and previous_entries):
            excluded_files[entry.path] = f"It is the same as {description}, {original.path}."
    return unique_entries


def _drop_shared_groups(
    entries: list[FileEntry], reference_entries: list[FileEntry], excluded_files: dict[str, str]
) -> list[FileEntry]:
    """Return the `entries` that share no group with `reference_entries`."""
    is_retained = exclude_groups([entry.group for entry in entries], (entry.group for entry in reference_entries))
    for entry in itertools.compress(entries, ~is_retained):
        excluded_files[entry.path] = f"Its group {entry.group!r} is in both training and validation."
    return list(itertools.compress(entries, is_retained))
