"""The run record, `metrics.json`, which holds the metrics of each epoch and their summary."""

import json
import statistics
from pathlib import Path
from typing import Any

from sawtk.checkpoints.migrations import FORMAT_VERSION, migrate_record
from sawtk.errors import SawtkError
from sawtk.files.atomic import write_json

RECORD_FILE = "metrics.json"
COMPARISON_FILE = "comparison.json"


def summarize_history(history: list[dict[str, Any]], average_last: int) -> dict[str, Any]:
    """Return the latest value of each metric, the means of the last `average_last` evaluations, and `history`."""
    evaluations = [epoch for epoch in history if "bacc" in epoch]
    # Only the last stage is averaged, since earlier stages evaluate a different head or model.
    evaluations = [epoch for epoch in evaluations if epoch["stage"] == evaluations[-1]["stage"]][-average_last:]
    durations = [epoch["seconds_per_step"] for epoch in history if epoch["seconds_per_step"]]
    summary = {"format_version": FORMAT_VERSION, **(evaluations[-1] if evaluations else {}), **history[-1]}
    summary["seconds_per_step"] = statistics.median(durations) if durations else None
    if evaluations:
        means = {key: statistics.fmean(epoch[key] for epoch in evaluations) for key in ("bacc", "gm", "acc")}
        summary["headline"] = means | {"evaluations": len(evaluations)}
    return summary | {"history": history}


def write_record(work_dir: Path, record: dict[str, Any]) -> None:
    write_json(work_dir / RECORD_FILE, record)


def read_record(work_dir: Path) -> dict[str, Any]:
    path = work_dir / RECORD_FILE
    try:
        record = json.loads(path.read_bytes())
        version = record["format_version"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise SawtkError(
            f"{path} is missing or not a sawtk run record. Pass a work directory with at least one completed epoch."
        ) from error
    if version > FORMAT_VERSION:
        raise SawtkError(
            f"{path} has format_version={version}, expected at most {FORMAT_VERSION}: "
            "a later release wrote it. Upgrade sawtk."
        )
    return migrate_record(record)
