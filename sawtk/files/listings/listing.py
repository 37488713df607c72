"""Reads the images of one source, a directory or a list, with their labels and groups as written."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from sawtk.errors import SawtkError
from sawtk.files.listings.directories import find_images, has_image_suffix, is_image, is_system_file
from sawtk.files.listings.image_root import find_image_root
from sawtk.files.listings.labels import normalize_group, normalize_name
from sawtk.files.listings.layout import Subdirectories, check_not_splits
from sawtk.files.listings.list_file import Row, parse_list
from sawtk.files.listings.path_resolver import PathResolver, make_absolute_path
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.table import normalize_column_name

# The deduplication key, path, label, group and location (a line number or a path) of one image.
_Entry = tuple[str, str, str | None, str | None, int | str]


@dataclass
class Listing:
    """One entry per image: its absolute path, its label (`None` if unlabeled) and its group.

    Args:
        source: The absolute path of the directory, list or image.
        root: The directory that the images were searched in.
        source_type: "directory", "list", or "review" for a list that sawtk wrote for the user to edit.
        label_locations: Where each label first occurs.
        skip_reasons: The reason for each file or directory that has no entry.
        notes: Messages about what was inferred.
        column_keys: See `ParsedList`, which also defines `inferred_group_column` and `new_classes`.
        previous_labels: The previous_label of each entry that has one, by index. Such entries can repeat a path.
    """

    source: str
    root: str
    source_type: str
    paths: list[str] = field(default_factory=list)
    labels: list[str | None] = field(default_factory=list)
    groups: list[str | None] = field(default_factory=list)
    label_locations: dict[str, str] = field(default_factory=dict)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    column_keys: list[str] = field(default_factory=list)
    inferred_group_column: str | None = None
    new_classes: set[str] = field(default_factory=set)
    previous_labels: dict[int, str] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.paths)


def read_labeled_listing(
    source: str | os.PathLike[str], options: ReadOptions | None = None, excluded_directories: Collection[str] = ()
) -> Listing:
    """Read class directories (in order of name) or a list (in its own order).

    Args:
        excluded_directories: Resolved paths of subdirectories to skip.
    """
    source, options = _resolve_source(source), options or ReadOptions()
    if Path(source).is_dir():
        listing = Listing(source, source, "directory")
        return _add_entries(listing, _read_class_directories(listing, options, excluded_directories))
    if is_image(source):
        raise SawtkError(f"{source} is one image and has no label. Pass class directories or a CSV file.")
    return _read_list(source, options, is_labeled=True)


def read_unlabeled_listing(source: str | os.PathLike[str], options: ReadOptions | None = None) -> Listing:
    """Read a directory, a list or a single image. Every label is `None`."""
    source, options = _resolve_source(source), options or ReadOptions()
    if Path(source).is_dir():
        listing = Listing(source, source, "directory")
        images = find_images(source, listing.skip_reasons, class_names=options.extra_classes)
        return _add_entries(listing, ((real_path, path, None, None, path) for path, real_path, _ in images))
    if is_image(source):
        return Listing(source, str(Path(source).parent), "directory", [source], [None], [None])
    return _read_list(source, options, is_labeled=False)


def list_image_paths(
    source: str | os.PathLike[str], image_root: str | os.PathLike[str] | None = None, path_column: str | None = None
) -> list[str]:
    """Return the paths in a directory, a list or a single image, ignoring labels and groups."""
    root = os.fspath(image_root) if image_root else None
    options = ReadOptions(image_root=root, path_column=path_column, group_by="none")
    listing = read_unlabeled_listing(source, options)
    if listing.column_keys:
        check_columns_exist([listing], options)
    return listing.paths


def check_columns_exist(listings: Sequence[Listing], options: ReadOptions) -> None:
    """Reject a column option that matches no column of any list."""
    keys = sorted({key for listing in listings for key in listing.column_keys})
    for role in ("path", "label", "group"):
        if (name := getattr(options, f"{role}_column")) and normalize_column_name(name) not in keys:
            raise SawtkError(f"{role}_column is {name!r}, but the lists have the columns {keys}. Correct it.")


def _resolve_source(source: str | os.PathLike[str]) -> str:
    path = make_absolute_path(os.path.expanduser(source))  # noqa: PTH111
    if not os.fspath(source) or not os.path.exists(path):  # noqa: PTH110
        raise SawtkError(f"There is no file or directory {os.fspath(source)!r}. Check the path.")
    return path


def _read_class_directories(
    listing: Listing, options: ReadOptions, excluded_directories: Collection[str]
) -> list[_Entry]:
    root = listing.root
    get_label = cache(normalize_name)
    layout: dict[str, set[Subdirectories]] = {}
    entries: list[_Entry] = []
    for path, real_path, names in find_images(root, listing.skip_reasons, excluded_directories, options.extra_classes):
        if not names:
            raise SawtkError(
                f"{path} is not in a class directory, so it has no label. "
                f"Move it into a subdirectory of {root} named after its class, or pass a CSV file."
            )
        layout.setdefault(names[0], set()).add(names[1:])
        entries.append((real_path, path, get_label(names[0]), None, path))
    layout = {name: paths for name, paths in layout.items() if get_label(name) not in options.extra_classes}
    # An integer `group_by`, or "none", disables the structure check.
    check_not_splits(root, layout, check_structure=isinstance(options.group_by, str) and options.group_by != "none")
    return entries


def _read_list(source: str, options: ReadOptions, is_labeled: bool) -> Listing:
    parsed_list = parse_list(source, is_labeled, options)
    keys = parsed_list.column_keys
    is_review = {"suggestion", "probability"} <= set(keys) or (keys[:3] == ["path", "label", "confidence"] and keys[4:])
    listing = Listing(
        source,
        find_image_root(source, [row[1] for row in parsed_list.rows], options.image_root),
        "review" if is_review else "list",
        column_keys=keys,
        inferred_group_column=parsed_list.inferred_group_column,
        new_classes=set(filter(None, map(normalize_name, parsed_list.new_classes))),
    )
    if not options.image_root and listing.root != str(Path(source).parent):
        listing.notes.append(f"The images of {source} are in {listing.root}.")
    previous_labels = parsed_list.previous_labels
    return _add_entries(listing, _resolve_rows(listing, parsed_list.rows, previous_labels), previous_labels)


def _resolve_rows(listing: Listing, rows: Iterable[Row], previous_labels: Mapping[int, str]) -> list[_Entry]:
    """Return the entries of `rows`. A missing unlabeled file gets an entry, and is reported later as unreadable."""
    source = listing.source
    resolver = PathResolver(listing.root)
    get_label = cache(normalize_name)
    get_group = cache(normalize_group)
    entries: list[_Entry] = []
    existing_end = 0  # The index after the last entry whose file exists.
    last_existing_text = ""
    for line_number, path_text, label_text, group_text in rows:
        label = get_label(label_text)
        if not path_text.strip():
            if label:
                raise SawtkError(f"{source}, line {line_number}: the label {label!r} has no path. Add or remove it.")
            continue
        path, exists = resolver.resolve_path(path_text)
        if is_system_file(path.rpartition(os.sep)[2]) or (not exists and _is_comment(path_text)):
            continue
        if not exists and label:
            if label != previous_labels.get(line_number):
                raise _create_not_found_error(source, line_number, path)
            listing.skip_reasons[path] = f"It is in an unedited row of {source}, but does not exist."
            continue
        key = f"{line_number}:{path}" if line_number in previous_labels else path
        entries.append((key, path, label, get_group(group_text), line_number))
        if exists:
            existing_end = len(entries)
            last_existing_text = path_text
    if entries and not existing_end:
        raise _create_not_found_error(source, entries[0][-1], entries[0][1])
    # After rows with an image suffix, rows without one are a footer, such as a total or a date.
    if has_image_suffix(last_existing_text.strip()):
        entries[existing_end:] = [entry for entry in entries[existing_end:] if has_image_suffix(entry[1])]
    return entries


def _is_comment(path_text: str) -> bool:
    return path_text.startswith("#") and not has_image_suffix(path_text)


def _create_not_found_error(source: str, line_number: int | str, path: str) -> SawtkError:
    footer_remedy = "" if has_image_suffix(path) else " If the line is a total or a note, remove it."
    return SawtkError(
        f"{source}, line {line_number}: there is no file {path!r}. "
        f"Correct the path, or name the directory of the images in --image-root.{footer_remedy}"
    )


def _add_entries(
    listing: Listing, entries: Iterable[_Entry], previous_labels: Mapping[int, str] | None = None
) -> Listing:
    """Add each key once, and reject a file with two labels or groups. `previous_labels` is by line number."""
    source = listing.source

    def format_location(location: int | str) -> str:
        return f"line {location}" if isinstance(location, int) else location

    indices: dict[str, int] = {}
    locations: list[int | str] = []
    for key, path, label, group, location in entries:
        if label is not None and label not in listing.label_locations:
            prefix = f"{source}, " if isinstance(location, int) else ""
            listing.label_locations[label] = prefix + format_location(location)
        index = indices.setdefault(key, len(locations))
        if index == len(locations):
            listing.paths.append(path)
            listing.labels.append(label)
            listing.groups.append(group)
            locations.append(location)
            continue
        if path != listing.paths[index]:
            listing.skip_reasons[path] = f"It is the same file as {listing.paths[index]}."
        for role, values, value in (("label", listing.labels, label), ("group", listing.groups, group)):
            if values[index] is None and value is not None:
                values[index] = value
                locations[index] = location
            elif value not in (None, values[index]):
                raise SawtkError(
                    f"{source}: {path} has the {role} {values[index]!r} ({format_location(locations[index])}) "
                    f"and the {role} {value!r} ({format_location(location)}). Keep one of them."
                )
    if not locations:
        raise SawtkError(f"{source} contains no images. Pass a directory of image files, or a list of them.")
    if previous_labels:
        listing.previous_labels = {
            index: previous_labels[location]
            for index, location in enumerate(locations)
            if isinstance(location, int) and location in previous_labels
        }
    return listing
