"""Collects the data that a report shows, so that its renderer accesses no other file of the run."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from sawtk.calibration.state import Calibration
from sawtk.checkpoints.record import COMPARISON_FILE
from sawtk.datasets import Splits
from sawtk.datasets.slide_tiles_store import TileStore
from sawtk.errors import SawtkError
from sawtk.inference.acquisition import DEFAULT_LABEL_BUDGET
from sawtk.inference.pool_summary import PoolSummary
from sawtk.inference.review import ReviewItem, build_review_item


@dataclass(frozen=True)
class ReportData:
    """The input of `write_report`.

    Attributes:
        record: The contents of `metrics.json`.
        comparison: The contents of `comparison.json`. It is empty unless the run is from `fit`.
        pool_summary: None if the run's checkpoint or images could not be loaded. `load_error` then has the cause.
        doubtful_items: The result of `load_doubtful_items`.
        tiles: The run's `Splits.tiles`.
    """

    run_name: str
    record: dict[str, Any]
    comparison: dict[str, Any]
    pool_summary: PoolSummary | None = None
    doubtful_items: list[ReviewItem] = field(default_factory=list)
    calibration: Calibration | None = None
    load_error: SawtkError | None = None
    tiles: TileStore | None = None


def read_comparison(directory: Path) -> dict[str, Any]:
    """Return the contents of `comparison.json`, or an empty dict if the run is not from `fit`."""
    path = directory / COMPARISON_FILE
    return json.loads(path.read_bytes()) if path.exists() else {}


def get_label_budget(comparison: dict[str, Any]) -> int:
    return comparison.get("label_budget", DEFAULT_LABEL_BUDGET)


def load_doubtful_items(comparison: dict[str, Any], splits: Splits) -> list[ReviewItem]:
    """Return the doubtful images that `comparison` lists, unless their labels have changed since."""
    if not (entries := comparison.get("label_issues")) or not splits.names:
        return []
    labeled = zip(splits.labeled.rows.tolist(), splits.labeled.labels.tolist(), strict=True)
    row_by_key = {(splits.names[row], splits.classes[label]): row for row, label in labeled}
    return [
        build_review_item(splits, row_by_key[key], **{name: value for name, value in entry.items() if name != "path"})
        for entry in entries
        if (key := (entry["path"], entry["current_label"])) in row_by_key
    ]
