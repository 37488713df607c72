"""The images that a user is asked to label or to check, and the CSV files that list them."""

import io
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.datasets import Splits
from sawtk.files.atomic import wrap_write_errors, write_file
from sawtk.files.table import write_rows

_COMMON_COLUMNS = ("path", "label", "group", "suggestion", "probability", "new_class")
UNLABELED_COLUMNS = (*_COMMON_COLUMNS, "cluster")
DOUBTFUL_COLUMNS = (*_COMMON_COLUMNS, "previous_label", "doubt")


@dataclass(frozen=True)
class ReviewItem:
    """An image to which the model assigns the class `suggestion` with `probability`."""

    pixels: np.ndarray | None
    """None for a row of precomputed features."""
    path: str | None
    group: str | None
    suggestion: str
    probability: float
    current_label: str | None = None
    """The label that the model doubts. It is None for an unlabeled image."""
    doubt: float | None = None
    """From 0 to 1, for an image with a `current_label`."""
    cluster: int | None = None
    """The number, from 1, of the possible new class that an unlabeled image belongs to."""
    row: int = -1
    """The image's row in its dataset."""


def build_review_item(
    splits: Splits, row: int, suggestion: str, probability: float, with_pixels: bool = True, **fields: Any
) -> ReviewItem:
    """Return the item of a dataset's `row`, with further `fields` of `ReviewItem`."""
    pixels = splits.images[np.array([row])][0] if with_pixels and splits.has_pixels else None
    path = splits.names[row] if splits.names else None
    groups = splits.given_groups or splits.groups
    return ReviewItem(pixels, path, groups[row] if groups else None, suggestion, probability, row=row, **fields)


def get_review_cells(item: ReviewItem, columns: Sequence[str]) -> list[object]:
    """Return the cells of `columns` in the unedited row of `item`."""
    cells = {
        "path": item.path,
        "label": item.current_label,
        "group": item.group,
        "suggestion": item.suggestion,
        "probability": round(float(item.probability), 3),
        "new_class": None,
        "cluster": item.cluster,
        "previous_label": item.current_label,
        "doubt": None if item.doubt is None else round(float(item.doubt), 3),
    }
    return [cells[column] for column in columns]


def write_review_list(work_dir: Path, stem: str, items: Sequence[ReviewItem]) -> Path | None:
    """Write the first of `<stem>.csv`, `<stem>_2.csv` and so on that the user has not edited, and return its path.

    Either all `items` have a `current_label`, or none has. Return None if there are no items, or if they have no paths.
    """
    reference_path = work_dir / f".{stem}.csv"  # A copy of the last list as it was written, to detect edits.
    names = itertools.chain([f"{stem}.csv"], (f"{stem}_{number}.csv" for number in itertools.count(2)))
    paths = (work_dir / name for name in names)
    with wrap_write_errors(work_dir / f"{stem}.csv"):
        unedited_content = reference_path.read_bytes() if reference_path.exists() else None
        output_path = next(path for path in paths if not path.exists() or path.read_bytes() == unedited_content)
        if not items or items[0].path is None:
            output_path.unlink(missing_ok=True)  # An unedited list from an earlier model.
            return None
    columns = UNLABELED_COLUMNS if items[0].current_label is None else DOUBTFUL_COLUMNS
    content = io.BytesIO()
    write_rows(content, columns, (get_review_cells(item, columns) for item in items))
    for path in (output_path, reference_path):
        write_file(path, content.getbuffer())
    return output_path
