"""Changes the calibration, the prior and the thresholds in a checkpoint, and updates the run's report."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from sawtk.calibration.operating_points import OperatingPointSummary, apply_targets, summarize_operating_point
from sawtk.calibration.state import Calibration, resolve_prior_name
from sawtk.calibration.targets import parse_targets
from sawtk.checkpoints.format import CHECKPOINT_FILE, find_checkpoint, read_checkpoint, write_checkpoint
from sawtk.checkpoints.training_images import add_validation_images
from sawtk.checkpoints.work_dir import lock_work_dir
from sawtk.errors import SawtkError
from sawtk.files.atomic import wrap_write_errors, write_file
from sawtk.reporting.html_report import REPORT_FILE
from sawtk.reporting.operating_point_section import render_operating_point_section, replace_operating_point_section
from sawtk.reporting.operating_points import describe_operating_point


class CalibrationResult(NamedTuple):
    """The model's operating point, and the lines that `sawtk calibrate` prints."""

    summary: OperatingPointSummary
    messages: list[str]


@dataclass(frozen=True)
class CalibrationChange:
    """A field that is None keeps the model's value.

    Attributes:
        targets: See `parse_targets`. An empty dict removes the thresholds.
        refit: Maps the checkpoint's path and contents to a new calibration, notes on it, and the digests
            of the images that it used.
    """

    targets: dict[str, Any] | None = None
    prior: str | None = None
    refit: Callable[[Path, dict[str, Any]], tuple[Calibration, list[str], list[str]]] | None = None


def calibrate_run(run: str | Path, change: CalibrationChange) -> CalibrationResult:
    """Apply `change` to the checkpoint of `run`. An empty change only reads it, and an error leaves it unchanged."""
    path = find_checkpoint(run)
    if change == CalibrationChange():
        checkpoint = read_checkpoint(path)
        return _build_result(_get_calibration(checkpoint), checkpoint["classes"], [], [])
    with lock_work_dir(path.resolve().parent, remedy="calibrate a copy of the model"):
        checkpoint = read_checkpoint(path)
        classes = checkpoint["classes"]
        parse_targets(change.targets or {}, classes)  # A misspelled class is reported before any image is decoded.
        calibration, notes, digests = (
            change.refit(path, checkpoint) if change.refit else (_get_calibration(checkpoint), [], [])
        )
        checkpoint = add_validation_images(checkpoint, digests)
        prior: Any = resolve_prior_name(replace(calibration, thresholds=None), change.prior)
        targets = calibration.targets if change.targets is None else change.targets
        calibration = apply_targets(replace(calibration, prior=prior), classes, targets)
        report_path = path.with_name(REPORT_FILE)
        has_report = path.name == CHECKPOINT_FILE and report_path.is_file()
        page = _render_updated_report(report_path, calibration, classes) if has_report else None
        write_checkpoint(path.resolve(), checkpoint | {"calibration": calibration.to_dict()})
        if page is not None:
            write_file(report_path, page)
    updated_paths = f"{path} and {report_path}" if has_report else path
    return _build_result(calibration, classes, notes, [f"Updated {updated_paths}. Export any ONNX file again."])


def _get_calibration(checkpoint: dict[str, Any]) -> Calibration:
    if calibration := Calibration.from_checkpoint(checkpoint):
        return calibration
    raise SawtkError(
        "The model has no calibration and no held-out predictions. Pass labeled images that it was not trained on "
        "in --val."
    )


def _render_updated_report(path: Path, calibration: Calibration, classes: list[str]) -> str:
    with wrap_write_errors(path):
        page = path.read_bytes().decode(errors="replace")
    return replace_operating_point_section(page, render_operating_point_section(calibration, classes))


def _build_result(
    calibration: Calibration, classes: list[str], first_lines: list[str], last_lines: list[str]
) -> CalibrationResult:
    messages = [*first_lines, *describe_operating_point(calibration, classes), *last_lines]
    return CalibrationResult(summarize_operating_point(calibration, classes), messages)
