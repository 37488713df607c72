"""Writes the output of `predict`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from sawtk.calibration.decision import ABSTAIN, Decisions
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.errors import SawtkError
from sawtk.files.listings.extra_columns import ExtraColumn
from sawtk.files.outputs import write_replaceable_output
from sawtk.files.table import normalize_column_name, write_rows

BatchResult = tuple[list[SawtkError | None], Decisions]
"""The error, or None, of each sample in a batch, and the decisions on the samples without one."""
_UNKNOWN_SCORE_COLUMN = "unknown_score"


@dataclass
class PredictionSummary:
    """An error per unreadable file, and counts of the other images."""

    errors: list[SawtkError] = field(default_factory=list)
    classified_count: int = 0
    abstention_count: int = 0
    unknown_count: int = 0


def get_class_names(labels: torch.Tensor, classes: Sequence[str]) -> list[str]:
    return ["" if label == ABSTAIN else classes[label] for label in labels.tolist()]


def write_predictions_csv(
    path: str | Path,
    classes: Sequence[str],
    image_paths: Sequence[Any],
    batches: Iterable[BatchResult],
    extra_columns: Sequence[ExtraColumn] | None,
) -> PredictionSummary:
    """Write a row per image. Unless `extra_columns` is None, `unknown_score` and those columns follow the classes."""
    summary = PredictionSummary()
    has_details = extra_columns is not None

    def iter_cells() -> Iterator[list[Any]]:
        for errors, decisions in batches:
            summary.errors += filter(None, errors)
            summary.classified_count += len(decisions.label)
            summary.abstention_count += int((decisions.label == ABSTAIN).sum())
            summary.unknown_count += int((decisions.unknown_score >= UNKNOWN_THRESHOLD).sum())
            columns = [decisions.confidence, decisions.probabilities] + [decisions.unknown_score] * has_details
            values = torch.column_stack(columns).double().numpy().round(6)
            rows = zip(get_class_names(decisions.label, classes), values.tolist(), strict=True)
            for error in errors:
                name, numbers = (None, [None] * values.shape[1]) if error else next(rows)
                yield [name, *numbers]

    entries = zip(image_paths, iter_cells(), *(column.cells for column in extra_columns or ()), strict=True)
    with write_replaceable_output(path) as file:
        rows = ([image_path, *cells, *extra_cells] for image_path, cells, *extra_cells in entries)
        write_rows(file, _build_header(classes, extra_columns), rows)
    return summary


def _build_header(classes: Sequence[str], extra_columns: Sequence[ExtraColumn] | None) -> list[str]:
    """Return the column names. An input column whose name is taken gets the prefix `input_`, until it is unique."""
    header = ["path", "label", "confidence", *classes]
    if extra_columns is None:
        return header
    header = [f"{name} (2)" if name == _UNKNOWN_SCORE_COLUMN else name for name in header] + [_UNKNOWN_SCORE_COLUMN]

    def get_key(name: str) -> str:
        return normalize_column_name(name) or name  # `fit` matches column names by this key.

    used_keys = set(map(get_key, header))
    input_keys = {get_key(column.name) for column in extra_columns}
    for column in extra_columns:
        name = column.name or "column"
        while get_key(name) in used_keys or (name != column.name and get_key(name) in input_keys):
            name = f"input_{name}"
        used_keys.add(get_key(name))
        header.append(name)
    return header
