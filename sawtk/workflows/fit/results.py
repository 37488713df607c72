"""Trains the candidate that `fit` selected, without modifying the earlier results until it is complete."""

import dataclasses
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from sawtk.calibration.state import Calibration
from sawtk.checkpoints.format import CHECKPOINT_FILE, read_checkpoint
from sawtk.checkpoints.packing import pack_classifier
from sawtk.checkpoints.record import COMPARISON_FILE
from sawtk.config.diff import diff_configs
from sawtk.config.io import write_config
from sawtk.config.schema import RunConfig
from sawtk.datasets import Source
from sawtk.engine.runner import Runner
from sawtk.errors import SawtkError
from sawtk.files.atomic import wrap_write_errors, write_json
from sawtk.files.table import write_table
from sawtk.inference.review import write_review_list
from sawtk.reporting.findings import describe_findings
from sawtk.reporting.text import NEAR_DUPLICATES_FILE
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.calibration import CalibrationHook
from sawtk.workflows.fit.duplicates import CLUSTER_COLUMNS
from sawtk.workflows.fit.publish import (
    EDITABLE_CONFIG_FILE,
    RUN_FILES,
    STAGING_DIRECTORY,
    commit_results,
    publish_results,
)
from sawtk.workflows.fit.selection import Selection


class _StagedRunner(Runner):
    """A runner whose hooks write to `output_directory`. Its config, cache and log stay in `config.work_dir`."""

    def __init__(self, config: RunConfig, device_config: DeviceConfig, source: Source, output_directory: Path) -> None:
        super().__init__(config, device_config, source)
        self._work_dir = str(output_directory)


def check_work_dir_owner(work_dir: Path) -> None:
    if not (work_dir / COMPARISON_FILE).exists() and any((work_dir / name).exists() for name in RUN_FILES):
        raise SawtkError(f"{work_dir} holds a run or a config that is not from fit. Choose another --work-dir.")


def train_selected(
    selection: Selection, device_config: DeviceConfig, work_dir: Path, log_fn: Callable[[str], object]
) -> dict[str, Any]:
    """Train on all labels in the staging directory, resuming a checkpoint of the same run, and publish the results.

    If `work_dir` holds the finished run already, only its comparison and report are updated.
    Return the checkpoint's entries for prediction.
    """
    config, source = selection.config, selection.source
    checkpoint = _read_fit_checkpoint(work_dir)
    previous_calibration = Calibration.from_checkpoint(checkpoint) if checkpoint else None
    checkpoint = _keep_if_same_run(checkpoint, work_dir, selection)
    is_finished = checkpoint is not None and len(checkpoint["loop"]["history"]) == config.train_cfg.max_epochs
    output_directory = work_dir
    if not is_finished:
        output_directory = work_dir / STAGING_DIRECTORY
        if staged_checkpoint := _keep_if_same_run(_read_fit_checkpoint(output_directory), output_directory, selection):
            checkpoint = staged_checkpoint
        elif output_directory.exists():
            with wrap_write_errors(output_directory):
                shutil.rmtree(output_directory)
        source = source.with_splits(dataclasses.replace(source.splits, left_out={}))  # Listed in `work_dir` already.
    _write_selection(output_directory, selection)
    if source.uses_cached_features:
        config = config.with_overrides({"log_level": "ERROR"})
    runner = _StagedRunner(config, device_config, source, output_directory)
    label_budget = selection.comparison["label_budget"]
    runner.register_hook(
        CalibrationHook(selection.held_out, selection.held_out_logits, label_budget, previous_calibration, log_fn)
    )
    classifier = runner.train(checkpoint).build_classifier()
    if not is_finished:
        commit_results(work_dir)
        publish_results(work_dir, log_fn)
    # The report writes the doubtful tiles of slides, since no list can name a tile.
    issues_path = None if source.splits.tiles else write_review_list(work_dir, "label_issues", selection.label_issues)
    for line in describe_findings(runner.pool_summary, selection.comparison["label_issues"], issues_path):
        log_fn(line)
    if source.splits.tiles and (doubtful_count := len(selection.comparison["label_issues"])):
        log_fn(f"Check the annotations of the {doubtful_count} doubtful tile(s) that the report shows.")
    assert runner.calibration is not None
    entries = {"classes": list(source.splits.classes), "calibration": runner.calibration.to_dict()}
    return entries | pack_classifier(classifier, source.splits)


def _write_selection(output_directory: Path, selection: Selection) -> None:
    write_json(output_directory / COMPARISON_FILE, selection.comparison)
    if selection.duplicate_rows:
        write_table(output_directory / NEAR_DUPLICATES_FILE, CLUSTER_COLUMNS, selection.duplicate_rows)
    else:
        (output_directory / NEAR_DUPLICATES_FILE).unlink(missing_ok=True)
    if not (output_directory / EDITABLE_CONFIG_FILE).exists():
        comment = "# The config that sawtk fit selected. Edit it, then run: sawtk train THIS_FILE --work-dir NEW_DIR\n"
        write_config(output_directory / EDITABLE_CONFIG_FILE, selection.config.to_dict(), comment)


def _read_fit_checkpoint(directory: Path) -> dict[str, Any] | None:
    has_results = all((directory / name).exists() for name in (CHECKPOINT_FILE, COMPARISON_FILE))
    return read_checkpoint(directory) if has_results else None


def _keep_if_same_run(
    checkpoint: dict[str, Any] | None, directory: Path, selection: Selection
) -> dict[str, Any] | None:
    """Return `checkpoint`, which is from `directory`, if it has the selection's data, config and initial weights."""
    if checkpoint is None:
        return None
    comparison = json.loads((directory / COMPARISON_FILE).read_bytes())
    is_same_run = (
        checkpoint["data_digest"] == selection.source.digest
        and all(comparison.get(key) == selection.comparison[key] for key in ("weights_digest", "groups_digest"))
        and not diff_configs(checkpoint["config"], selection.config.to_dict())
    )
    return checkpoint if is_same_run else None
