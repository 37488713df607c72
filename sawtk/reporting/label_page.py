"""Renders `label.html`, a self-contained page on which the user labels images and saves a list for `fit`.

`label_page.jinja` has the markup. The scripts are concatenated in the order of `_SCRIPT_FILES`.
"""

import base64
import hashlib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sawtk.files.atomic import write_file
from sawtk.files.cache import compute_short_hash
from sawtk.files.listings.labels import RESERVED_KEY, RESERVED_NAME
from sawtk.files.table import FORMULA_START, format_cells
from sawtk.inference.review import DOUBTFUL_COLUMNS, UNLABELED_COLUMNS, ReviewItem, get_review_cells
from sawtk.reporting.templates import load_template

LABEL_PAGE_FILE = "label.html"
_MAX_IMAGE_SIZE = 224
_FILE_SAMPLE_BYTES = 2**16
_COLUMNS = tuple(dict.fromkeys(UNLABELED_COLUMNS + DOUBTFUL_COLUMNS))
_SCRIPT_FILES = ("label_page_classes.js", "label_page_answers.js", "label_page_view.js", "label_page.js")


def write_label_page(path: Path, classes: Sequence[str], items: Sequence[ReviewItem]) -> None:
    """Write the page for the `items` that have `pixels` and a `path`. Each section keeps the order of `items`."""
    items = [item for item in items if item.pixels is not None and item.path is not None]
    unlabeled_items = [item for item in items if item.current_label is None]
    clusters: dict[int, list[ReviewItem]] = {}
    for item in unlabeled_items:
        if item.cluster is not None:
            clusters.setdefault(item.cluster, []).append(item)
    clusters = dict(sorted(clusters.items()))
    unclustered_items = [item for item in unlabeled_items if item.cluster is None]
    doubtful_items = [item for item in items if item.current_label is not None]
    ordered_items = [item for section in (*clusters.values(), unclustered_items, doubtful_items) for item in section]
    script = "".join(Path(__file__).with_name(name).read_text(encoding="utf-8") for name in _SCRIPT_FILES)
    page = load_template("label_page.jinja").render(
        clusters=clusters,
        unclustered_items=unclustered_items,
        doubtful_items=doubtful_items,
        max_image_size=_MAX_IMAGE_SIZE,
        page_data=_build_page_data(classes, ordered_items),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    write_file(path, page)


def _build_page_data(classes: Sequence[str], items: Sequence[ReviewItem]) -> dict[str, Any]:
    """Return the input of the scripts. Each `cell` is CSV text, so that they encode only the names of new classes."""
    item_data = [
        {
            "id": _compute_image_id(item),
            "suggestion": item.suggestion,
            "currentLabel": item.current_label,
            "cells": format_cells(get_review_cells(item, _COLUMNS)),
        }
        for item in items
    ]
    return {
        "roundId": compute_short_hash(repr((list(classes), item_data)).encode()).hex()[:6],
        "columns": _COLUMNS,
        "headerCells": format_cells(_COLUMNS),
        "classes": [{"name": name, "cell": cell} for name, cell in zip(classes, format_cells(classes), strict=True)],
        "items": item_data,
        "patterns": {
            "reservedName": _translate_pattern(RESERVED_NAME),
            "reservedKey": _translate_pattern(RESERVED_KEY),
            "formulaStart": _translate_pattern(FORMULA_START),
        },
    }


def _compute_image_id(item: ReviewItem) -> str:
    """Return the key of the stored answer, which changes with the path or the content but not with the image size.

    The content is the file's size and a sample from its middle, or the pixels if the file is unreadable.
    """
    assert item.path is not None
    assert item.pixels is not None
    try:
        with Path(item.path).open("rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(0, size - _FILE_SAMPLE_BYTES) // 2)
            content = b"%d:" % size + file.read(_FILE_SAMPLE_BYTES)
    except OSError:
        content = item.pixels.tobytes()
    return compute_short_hash(repr(item.path).encode() + content).hex()


def _translate_pattern(pattern: re.Pattern[str]) -> str:
    """Return the source of an equivalent JavaScript expression with the `u` flag."""
    return pattern.pattern.replace("*+", "*").replace(r"\Z", "$").replace(r"\d", r"\p{Nd}")
