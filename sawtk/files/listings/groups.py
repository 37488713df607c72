"""Assigns each image its group, consistently across all sources."""

import itertools
import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache
from typing import TypeVar

from sawtk.errors import SawtkError
from sawtk.files.listings.labels import normalize_name
from sawtk.files.listings.layout import Subdirectories, find_branch_names, infer_groups
from sawtk.files.listings.listing import Listing
from sawtk.files.table import normalize_column_name

Groups = list[str | None]
GroupName = TypeVar("GroupName", str, int)


def assign_groups(listings: Sequence[Listing], group_by: int | str) -> list[str]:
    """Replace the `groups` of each listing, and return a message for each inference.

    Names that differ only in spelling, or that are assigned to the same path, become one group.
    """
    notes = _discard_unusable_columns(listings) if group_by == "auto" else []
    if group_by == "auto":
        _check_inferred_columns(listings)
        derived_groups = _infer_from_subdirectories(listings, notes)
    elif group_by == "none":
        derived_groups = [[None] * len(listing) for listing in listings]
    elif isinstance(group_by, int):
        derived_groups = _derive_from_level(listings, group_by)
    else:
        derived_groups = _derive_from_pattern(listings, group_by)
    if not any(map(any, (*derived_groups, *(listing.groups for listing in listings)))):
        return notes

    names_by_path: dict[str, list[str]] = {}
    for listing in listings:
        for path, group in zip(listing.paths, listing.groups, strict=True):
            if group:
                names_by_path.setdefault(path, []).append(group)
    pairs = [
        (path, group)
        for listing, groups in zip(listings, derived_groups, strict=True)
        for path, group in zip(listing.paths, groups, strict=True)
        if group
    ]
    # A column overrides an inferred group if it covers all the images of that group.
    required_groups = {group for path, group in pairs if group_by != "auto" or path not in names_by_path}
    for path, group in pairs:
        if group in required_groups:
            names_by_path.setdefault(path, []).append(group)
    spellings: dict[str, list[str]] = {}
    for name in dict.fromkeys(name for names in names_by_path.values() for name in names):
        spellings.setdefault(get_group_key(name), []).append(name)
    canonical_names = merge_groups(
        [*spellings.values(), *(names for names in names_by_path.values() if len(names) > 1)]
    )
    for listing in listings:
        listing.groups = [
            canonical_names[names[0]] if (names := names_by_path.get(path)) else None for path in listing.paths
        ]
    return notes


def merge_groups(equivalent_names: Iterable[Sequence[GroupName]]) -> dict[GroupName, GroupName]:
    """Map each name to the smallest name that it is transitively equivalent to (union-find)."""
    parents: dict[GroupName, GroupName] = {}

    def find_root(name: GroupName) -> GroupName:
        while (parent := parents.setdefault(name, name)) != name:
            parents[name] = parents[parent]
            name = parents[name]
        return name

    for names in equivalent_names:
        roots = set(map(find_root, names))
        parents.update(dict.fromkeys(roots, min(roots)))
    return {name: find_root(name) for name in parents}


def get_group_key(name: str) -> str:
    """Return a key without letter case, separators, leading zeros and a trailing ".0": "Lot_007" equals "lot7"."""
    text = re.sub(r"^(\d+)\.0+$", r"\1", unicodedata.normalize("NFKC", name).casefold())
    return " ".join(token.lstrip("0") or "0" for token in re.findall(r"\d+|[^\d\s_.:/\\-]+", text)) or name


def _discard_unusable_columns(listings: Sequence[Listing]) -> list[str]:
    """Discard inferred group columns that are constant or repeat the label, since no image could be held out.

    Return a message for each remaining inferred column.
    """
    if not any(listing.inferred_group_column for listing in listings):
        return []
    pairs = {pair for listing in listings for pair in zip(listing.labels, listing.groups, strict=True) if pair[0]}
    groups = {group for _, group in pairs}
    is_unusable = any(groups) and (len(groups) == 1 or all(label == group for label, group in pairs))
    notes = []
    for listing in listings:
        if (column := listing.inferred_group_column) and is_unusable:
            listing.groups = [None] * len(listing)
        elif column:
            notes.append(f"The column {column!r} of {listing.source} gives the groups. --group-by none disables this.")
    return notes


def _check_inferred_columns(listings: Sequence[Listing]) -> None:
    """Reject lists that share a column, such as slide, which gives the groups of only one of them."""
    columns = [
        (listing, column) for listing in listings if (column := listing.inferred_group_column) and any(listing.groups)
    ]
    for (listing, column), (other_listing, other_column) in itertools.permutations(columns, 2):
        key = normalize_column_name(column)
        if key != normalize_column_name(other_column) and key in other_listing.column_keys:
            raise SawtkError(
                f"The groups of {listing.source} would come from the column {column!r}, and those of "
                f"{other_listing.source} from {other_column!r}, so they would not match. "
                "Name a column that both have in --group-column, or pass --group-by none."
            )


def _get_subdirectories(listing: Listing) -> tuple[list[Subdirectories], bool]:
    """Return each image's directories below its class directory, or below the root if there are no such directories.

    The second value is whether there are class directories. In a list, they are named like the labels.
    """
    prefix = os.path.join(listing.root, "")  # noqa: PTH118

    @cache
    def split_directory(directory: str) -> Subdirectories:
        names = (directory + os.sep).removeprefix(prefix).split(os.sep)  # noqa: PTH206
        return tuple(filter(None, map(normalize_name, names)))

    paths = [split_directory(path.rpartition(os.sep)[0]) for path in listing.paths]
    if listing.source_type == "directory" and listing.label_locations:
        return [path[1:] for path in paths], True
    pairs = list(zip(paths, listing.labels, strict=True))
    if any(listing.labels) and all(label in path for path, label in pairs if label):
        return [path[path.index(label) + 1 :] if label else path for path, label in pairs], True
    return paths, False


def _infer_from_subdirectories(listings: Sequence[Listing], notes: list[str]) -> list[Groups]:
    derived_groups: list[Groups] = []
    for listing in listings:
        groups: Groups = [None] * len(listing)
        if any(listing.labels):
            paths, has_class_directories = _get_subdirectories(listing)
            layout: dict[str, set[Subdirectories]] = {}
            for path, label in zip(paths, listing.labels, strict=True):
                if label:
                    layout.setdefault(label, set()).add(path)
            if has_class_directories and not all(listing.groups) and (names := infer_groups(layout)):
                groups = [names.get(path) for path in paths]
                notes.append(
                    f"The subdirectories of the classes in {listing.source}, such as {min(names.values())!r}, "
                    "are groups. --group-by none disables this."
                )
        derived_groups.append(groups)
    if any(map(any, derived_groups)):
        derived_groups = _extend_known_groups(listings, derived_groups, include_new=True)
    # A source with one subdirectory per class infers no groups, but it can share one of the pool's new groups.
    return _extend_known_groups(listings, derived_groups, include_new=False)


def _derive_from_level(listings: Sequence[Listing], level: int) -> list[Groups]:
    derived_groups: list[Groups] = []
    for listing in listings:
        paths, has_class_directories = _get_subdirectories(listing)
        # The levels of a path outside the root, as in to_label.csv, have no defined origin.
        prefix = "" if has_class_directories else os.path.join(listing.root, "")  # noqa: PTH118
        derived_groups.append(
            [
                names[level - 1] if label and 0 < level <= len(names) and path.startswith(prefix) else None
                for path, label, names in zip(listing.paths, listing.labels, paths, strict=True)
            ]
        )
    if not any(map(any, derived_groups)):
        raise SawtkError(
            f"group_by is {level}, but no labeled image has a subdirectory at that level. "
            "Level 1 is directly inside a class directory."
        )
    return _extend_known_groups(listings, derived_groups, include_new=True, level=level)


def _extend_known_groups(
    listings: Sequence[Listing], derived_groups: list[Groups], include_new: bool, level: int | None = None
) -> list[Groups]:
    """Assign to an image without a group the known group that one of its directories is named after.

    If `include_new`, the other subdirectories of an unlabeled directory are groups too, so that their
    images stay in one split once they are labeled.
    """
    names = {name for groups in (*derived_groups, *(listing.groups for listing in listings)) for name in groups if name}
    if not names:
        return derived_groups
    known_keys = set(map(get_group_key, names))
    for listing, groups in zip(listings, derived_groups, strict=True):
        paths, _ = _get_subdirectories(listing)
        distinct_paths = set(paths)
        groups_by_path = {}
        if include_new and listing.source_type == "directory" and not listing.label_locations:
            names_at_level = {path: path[level - 1] for path in distinct_paths if level and len(path) >= level}
            groups_by_path = names_at_level if level else find_branch_names({"": distinct_paths})
        for path in distinct_paths:
            # An unlabeled directory may itself be named after a group.
            candidates = path if listing.label_locations else (listing.root.rpartition(os.sep)[2], *path)
            if name := next((name for name in reversed(candidates) if get_group_key(name) in known_keys), None):
                groups_by_path[path] = name
        for index, path in enumerate(paths):
            if not groups[index] and not listing.groups[index]:
                groups[index] = groups_by_path.get(path)
    return derived_groups


def _derive_from_pattern(listings: Sequence[Listing], pattern: str) -> list[Groups]:
    """Return the captured text, or the whole match, in each file name, or in each path if `pattern` contains "/"."""
    try:
        compiled_pattern = re.compile(pattern)
    except re.error as error:
        raise SawtkError(f"group_by is {pattern!r}, which is not a regular expression: {error}.") from error

    def extract_group(path: str) -> str | None:
        match = compiled_pattern.search(path if "/" in pattern else path.rpartition(os.sep)[2])
        return normalize_name("_".join(filter(None, match.groups())) or match[0]) if match else None

    derived_groups = [list(map(extract_group, listing.paths)) for listing in listings]
    for listing, groups in zip(listings, derived_groups, strict=True):
        for path, label, listed_group, group in zip(listing.paths, listing.labels, listing.groups, groups, strict=True):
            if label and not (listed_group or group) and listing.source_type != "review":
                raise SawtkError(
                    f"group_by is {pattern!r}, which does not match the labeled image {path}. "
                    "Correct the regular expression, or give the image a group in a list."
                )
    return derived_groups
