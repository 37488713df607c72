"""Writes the files of an evaluation, replacing only the unmodified files of an earlier one."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.checkpoints.format import CHECKPOINT_FILE
from sawtk.checkpoints.record import RECORD_FILE
from sawtk.errors import SawtkError
from sawtk.evaluation.predictions import LabeledPredictions
from sawtk.files.atomic import wrap_write_errors
from sawtk.files.outputs import is_replaceable, write_replaceable_output
from sawtk.files.table import write_rows
from sawtk.reporting.evaluation_report import ErrorRow
from sawtk.reporting.html_report import REPORT_FILE
from sawtk.workflows.evaluate.selection import Exclusion

ERRORS_FILE = "errors.csv"
LEFT_OUT_FILE = "left_out.csv"


def check_output_directory(directory: Path) -> None:
    """Reject a `directory` that is not writable, belongs to a run, or has a file that must not be replaced."""
    with wrap_write_errors(directory):
        if (directory / CHECKPOINT_FILE).exists():
            raise SawtkError(f"{directory} holds a run. Choose another --out-dir, such as {directory / 'evaluation'}.")
        for name in (RECORD_FILE, REPORT_FILE, ERRORS_FILE, LEFT_OUT_FILE):
            if not is_replaceable((directory / name).resolve()):
                raise SawtkError(
                    f"{directory / name} exists, and was edited, used for training or not written by evaluate. "
                    "Choose another --out-dir, or move that file."
                )
        existing_directory = next(path for path in (directory, *directory.absolute().parents) if path.exists())
        tempfile.TemporaryFile(dir=existing_directory).close()


def list_errors(paths: Sequence[str], groups: Sequence[str | None], predictions: LabeledPredictions) -> list[ErrorRow]:
    """Return the wrong labels, the abstentions on known classes, and the unknown images that got an unflagged label.

    Each kind is sorted by descending confidence.
    """
    is_known, is_abstained = predictions.is_known, predictions.is_abstained
    masks = {
        "wrong": is_known & ~is_abstained & ~predictions.is_correct,
        "unknown_class": ~is_known & ~is_abstained & ~predictions.is_flagged,
        "abstained": is_known & is_abstained,
    }
    order = np.argsort(-predictions.confidence, kind="stable")
    return [
        ErrorRow(
            path=paths[index],
            label=predictions.true_names[index],
            predicted=predictions.classes[predictions.selected_labels[index]],
            confidence=round(float(predictions.confidence[index]), 6),
            unknown_score=round(float(predictions.unknown_score[index]), 6),
            group=groups[index],
            error=kind,
        )
        for kind, mask in masks.items()
        for index in order[mask[order]]
    ]


def write_outputs(
    directory: Path,
    metrics: dict[str, Any],
    report: str,
    errors: Sequence[Sequence[object]],
    exclusions: Mapping[str, Exclusion],
    error_columns: Sequence[str] = ErrorRow._fields,
) -> None:
    """Write each file atomically, and `metrics.json` last."""
    check_output_directory(directory)
    with write_replaceable_output(directory / ERRORS_FILE) as file:
        write_rows(file, error_columns, errors)
    with write_replaceable_output(directory / LEFT_OUT_FILE) as file:
        write_rows(file, ["path", *Exclusion._fields], ((path, *exclusion) for path, exclusion in exclusions.items()))
    for name, text in {REPORT_FILE: report, RECORD_FILE: json.dumps(metrics, indent=1, allow_nan=False)}.items():
        with write_replaceable_output(directory / name) as file:
            file.write(text.encode(errors="backslashreplace"))
