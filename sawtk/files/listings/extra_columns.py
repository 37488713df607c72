"""Reads the columns of lists other than the path, so that an output can repeat them."""

import io
import os
from collections import Counter
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sawtk.files.listings.list_file import MAX_HEADER_LINE, find_header, iter_cells, parse_list, read_list_text
from sawtk.files.listings.listing import Listing, read_unlabeled_listing
from sawtk.files.listings.path_resolver import PathResolver
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.table import unescape_cell

VALUE_SEPARATOR = " | "


class ExtraColumn(NamedTuple):
    """A column's name, and its cell for each image of all sources."""

    name: str
    cells: list[str]


def read_extra_columns(
    sources: Sequence[str | Path], image_root: str | Path | None = None, path_column: str | None = None
) -> list[ExtraColumn]:
    """Return the other columns of the lists among `sources`, in the order of each source's `list_image_paths`.

    Lists share a column if its names differ at most in case. An image has an empty cell in the columns that its source
    lacks. If a list repeats an image, its distinct values are joined by `VALUE_SEPARATOR`.
    """
    root = os.fspath(image_root) if image_root else None
    options = ReadOptions(image_root=root, path_column=path_column, group_by="none")
    listings = [read_unlabeled_listing(source, options) for source in sources]
    image_count = sum(map(len, listings))
    columns: dict[tuple[str, int], ExtraColumn] = {}
    start = 0
    for listing in listings:
        occurrences: Counter[str] = Counter()
        for name, cells in _read_list_columns(listing, options) if listing.source_type != "directory" else ():
            occurrences[name.casefold()] += 1
            key = name.casefold(), occurrences[name.casefold()]
            columns.setdefault(key, ExtraColumn(name, [""] * image_count)).cells[start : start + len(cells)] = cells
        start += len(listing)
    return [column for column in columns.values() if column.name or any(column.cells)]


def _read_list_columns(listing: Listing, options: ReadOptions) -> list[ExtraColumn]:
    names, rows = _read_rows(listing.source, options)
    resolver = PathResolver(listing.root)
    rows_by_path: dict[str, list[list[str]]] = {}
    for path_text, cells in rows:
        if path_text.strip():
            rows_by_path.setdefault(resolver.resolve_path(path_text)[0], []).append(cells)

    def join_values(path: str, index: int) -> str:
        return VALUE_SEPARATOR.join(dict.fromkeys(cells[index] for cells in rows_by_path[path] if cells[index]))

    return [ExtraColumn(name, [join_values(path, index) for path in listing.paths]) for index, name in enumerate(names)]


def _read_rows(source: str, options: ReadOptions) -> tuple[list[str], list[tuple[str, list[str]]]]:
    """Return the names of the other columns, and each row's path and other cells."""
    text = read_list_text(source)
    header = find_header(source, list(islice(io.StringIO(text, newline=None), MAX_HEADER_LINE)), options)
    if header is None:
        rows = [(path, [label]) for _, path, label, _ in parse_list(source, False, options).rows]
        return ["label"] if any(label for _, (label,) in rows) else [], rows
    path_index = header.get_column_index("path")
    indices = [index for index in range(len(header.cells)) if index != path_index]
    return [unescape_cell(header.cells[index]).strip() for index in indices], [
        (unescape_cell(cells[path_index]), [unescape_cell(cells[index]) for index in indices])
        for _, cells in iter_cells(text, header)
    ]
