"""Parses lists of images: CSV and TSV tables, and mmpretrain's lines of path and label."""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

import chardet

from sawtk.errors import SawtkError
from sawtk.files.listings.columns import Header, select_group_cells
from sawtk.files.listings.directories import IMAGE_SUFFIXES, has_image_suffix
from sawtk.files.listings.labels import normalize_name
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.table import normalize_column_name, unescape_cell

# Line number, path, label and group. A cell that is absent is empty.
Row = tuple[int, str, str, str]

MAX_HEADER_LINE = 50
DELIMITERS = ",;\t|"
# Unrestricted detection misreads one in five short Windows-1252 lists as another code page.
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")
_PATH_AND_LABEL = re.compile(rf"(.*\.(?:{'|'.join(sorted(IMAGE_SUFFIXES))}))\s+(.*)", re.IGNORECASE)
_MULTIPLE_LABELS = re.compile(r"\t|^\d+([ ,]+\d+)+$")
_PROBABILITY = re.compile(r"(0([.,]\d+)?|1([.,]0+)?|\d([.,]\d+)?e-\d+)?", re.IGNORECASE)
_FALSE_VALUES = {"", "no", "n", "false", "0"}


@dataclass
class ParsedList:
    """The rows of a list, and the information in its header.

    Args:
        column_keys: The `normalize_column_name` of each header cell.
        inferred_group_column: The column of the groups, if it was chosen by a name such as patient_id.
        new_classes: The labels of the rows that are marked in the column new_class.
        previous_labels: The non-empty cells of the column previous_label, by line number.
    """

    rows: list[Row]
    column_keys: list[str] = field(default_factory=list)
    inferred_group_column: str | None = None
    new_classes: list[str] = field(default_factory=list)
    previous_labels: dict[int, str] = field(default_factory=dict)


def parse_list(path: str, is_labeled: bool, options: ReadOptions) -> ParsedList:
    """Parse a table or a text list. If `is_labeled`, a table must have a label column."""
    text = read_list_text(path)
    first_lines = list(islice(io.StringIO(text[: csv.field_size_limit()], newline=None), MAX_HEADER_LINE))
    header = find_header(path, first_lines, options)
    if header is None:
        if Path(path).suffix.lower() in (".csv", ".tsv") and set(DELIMITERS) & set("".join(first_lines)):
            raise SawtkError(
                f"{path} has no column named {options.path_column or 'path'}. "
                "Name the column in --path-column, or start the file with the header line: path,label"
            )
        return ParsedList(_clear_unlabeled_indices(list(_parse_text_rows(path, text))))
    if is_labeled and not header.find_columns("label"):
        raise SawtkError(
            f"{path}, line {header.line_number}: none of the columns {header.cells} is named "
            f"{options.label_column or 'label'}. Name the column of classes in --label-column."
        )
    return _parse_table(text, header, is_labeled)


def find_header(path: str, first_lines: list[str], options: ReadOptions) -> Header | None:
    """Return a line with a path column, preferring one with a label column, and then the most columns.

    Each line is parsed separately with each delimiter, since a title may precede the header.
    """
    headers = []
    for line_number, line in enumerate(first_lines, 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            header = Header(path, line_number, delimiter, cells, options)
            if header.find_columns("path") and not any(map(has_image_suffix, cells)):
                headers.append(header)
    return max(headers, key=lambda header: (bool(header.find_columns("label")), len(header.cells)), default=None)


def read_list_text(path: str) -> str:
    try:
        data = Path(path).read_bytes()
        encoding = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)["encoding"]
        return data.decode(encoding or "utf-8")
    except OSError as error:
        raise SawtkError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except UnicodeDecodeError as error:
        raise SawtkError(f"{path} is not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8.") from error


def _parse_table(text: str, header: Header, is_labeled: bool) -> ParsedList:
    path_index = header.get_column_index("path")
    masked_header = _mask_probability_columns(text, header)
    group_index = masked_header.get_column_index("group")
    label_index = header.get_column_index("label") if is_labeled else -1
    new_class_index = masked_header.get_column_index("new_class")
    previous_label_index = masked_header.get_column_index("previous_label") if is_labeled else -1
    inferred_indices = masked_header.find_group_like_columns((path_index, label_index)) if group_index < 0 else []
    parsed_list = ParsedList([], list(map(normalize_column_name, header.cells)))
    inferred_columns: dict[str, list[str]] = {header.cells[index]: [] for index in inferred_indices}
    for line_number, cells in iter_cells(text, header):
        label = unescape_cell(cells[label_index])
        parsed_list.rows.append(
            (line_number, unescape_cell(cells[path_index]), label, unescape_cell(cells[group_index]))
        )
        if cells[new_class_index].strip().casefold() not in _FALSE_VALUES:
            parsed_list.new_classes.append(label)
        if cells[previous_label_index] and (name := normalize_name(unescape_cell(cells[previous_label_index]))):
            parsed_list.previous_labels[line_number] = name
        for column, index in zip(inferred_columns.values(), inferred_indices, strict=True):
            column.append(cells[index].strip())
    if inferred_columns:
        parsed_list.inferred_group_column, groups = select_group_cells(header.path, inferred_columns)
        parsed_list.rows = [(*row[:3], group) for row, group in zip(parsed_list.rows, groups, strict=True)]
    return parsed_list


def _mask_probability_columns(text: str, header: Header) -> Header:
    """Clear the names of `predict`'s class columns that would select a role, such as "group" or "camera"."""
    if list(map(normalize_column_name, header.cells[:3])) != ["path", "label", "confidence"]:
        return header
    names = list(header.cells)
    for index, name in enumerate(header.cells[3:], 3):
        column = replace(header, cells=[name])
        roles = ("group", "new_class", "previous_label")
        has_role = any(map(column.find_columns, roles)) or column.find_group_like_columns(())
        if has_role and all(_PROBABILITY.fullmatch(cells[index]) for _, cells in iter_cells(text, header)):
            names[index] = ""
    return replace(header, cells=names)


def iter_cells(text: str, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and cells, padded so that the index -1 is an empty cell."""
    column_count = len(header.cells)
    lines = islice(io.StringIO(text, newline=""), header.line_number, None)
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    line_number = header.line_number + 1
    try:
        for cells in reader:
            if len(cells) > column_count and "".join(cells[column_count:]).strip():
                raise SawtkError(
                    f"{header.path}, line {line_number}: this row has more cells than the header. "
                    f"Put double quotes around text that contains {header.delimiter!r}, or name the column."
                )
            if cells != header.cells:  # Concatenated lists repeat their header.
                yield line_number, cells + [""] * max(1, column_count + 1 - len(cells))
            line_number = header.line_number + reader.line_num + 1
    except csv.Error as error:
        raise SawtkError(
            f"{header.path}, line {line_number}: the double quotes do not enclose a whole cell ({error}). Correct them."
        ) from error


def _clear_unlabeled_indices(rows: list[Row]) -> list[Row]:
    """Clear the label -1, which marks an unlabeled image in mmpretrain's format, unless the labels are ±1."""
    if {label.lstrip("+") for _, _, label, _ in rows} - {""} == {"-1", "1"}:
        return rows
    return [(line_number, path, "" if label == "-1" else label, group) for line_number, path, label, group in rows]


def _parse_text_rows(path: str, text: str) -> Iterator[Row]:
    """Split each line after the image suffix, because both the path and the label may contain spaces."""
    for line_number, line in enumerate(map(str.strip, io.StringIO(text, newline=None)), 1):
        if not line or line.lower().split() == ["path", "label"]:
            continue
        if has_image_suffix(line):
            image_path, label = line, ""
        elif match := _PATH_AND_LABEL.fullmatch(line):
            image_path, label = match.groups()
        else:
            image_path, label, *_ = *line.rsplit(maxsplit=1), ""
        if _MULTIPLE_LABELS.search(label):
            raise SawtkError(
                f"{path}, line {line_number}: {label!r} is more than one label. "
                "Keep one, or use a CSV file with the header: path,label,group"
            )
        yield line_number, image_path, label, ""
