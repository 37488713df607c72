"""Writes CSV files that are safe to open in a spreadsheet, and reverses their escapes."""

import codecs
import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import BinaryIO

from sawtk.files.atomic import atomic_write

# The positions at which a spreadsheet may start a cell. In many locales, Excel splits at semicolons, not commas.
_CELL_START = r"(?:^|(?<=[;\t\r\n]))"
# Text that already begins with apostrophes gets one more, which makes the escape reversible.
_FORMULA_LOOKAHEAD = r"""(?=['"\s]*+(?!-\d+\Z)[=+\-@])"""
FORMULA_START = re.compile(_CELL_START + _FORMULA_LOOKAHEAD)
_ESCAPED_FORMULA_START = re.compile(_CELL_START + "'" + _FORMULA_LOOKAHEAD)
_FORMATTED_CELL = re.compile(r'(?:"[^"]*")+|[^\r\n]+')
_ESCAPED_SURROGATE = re.compile(r"\\u(dc[89a-f][0-9a-f])")


def write_table(path: str | os.PathLike[str], header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Stream `rows` into a CSV file atomically.

    Text that could start a formula is prefixed with an apostrophe, None becomes an empty cell, and path objects
    are made absolute. The file starts with a byte-order mark, which Excel needs to read UTF-8.
    """
    with atomic_write(path) as file:
        write_rows(file, header, rows)


def write_rows(file: BinaryIO, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write the content of `write_table` to an open file."""
    # backslashreplace is for file names whose bytes are not UTF-8.
    text_stream = codecs.getwriter("utf-8-sig")(file, "backslashreplace")
    writer = csv.writer(text_stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(_escape_cell, _deduplicate_column_names(header)))
    writer.writerows(map(_escape_cell, row) for row in rows)


def format_cells(cells: Iterable[object]) -> list[str]:
    """Return the text that `write_table` writes for each of `cells`, with its quotes and escapes."""
    buffer = io.BytesIO()
    write_rows(buffer, [], ([cell] for cell in cells))
    return _FORMATTED_CELL.findall(buffer.getvalue().decode("utf-8-sig"))


def unescape_cell(cell: str) -> str:
    """Return the original text of a cell that `write_table` wrote."""
    if "'" in cell:
        cell = _ESCAPED_FORMULA_START.sub("", cell)
    if "\\u" in cell:
        cell = _ESCAPED_SURROGATE.sub(lambda match: chr(int(match[1], 16)), cell)
    return cell


def normalize_column_name(name: str) -> str:
    """Return `name` case-folded, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name).casefold()


def _escape_cell(cell: object) -> object:
    if isinstance(cell, float):  # Most cells of a table of probabilities. The check for a path is much slower.
        return cell
    if isinstance(cell, os.PathLike):
        cell = str(Path(cell).absolute())
    return FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell


def _deduplicate_column_names(header: Sequence[str]) -> Iterable[str]:
    """Append a number to a class column named "path", "label" or "confidence", so that the file can be parsed."""
    key_counts: Counter[str] = Counter()
    for name in header:
        key = normalize_column_name(name)
        key_counts[key] += 1
        yield f"{name} ({key_counts[key]})" if key_counts[key] > 1 and key in ("path", "label", "confidence") else name
