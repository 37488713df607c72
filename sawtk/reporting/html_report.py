"""Renders a run as one self-contained HTML page without scripts. `html_report.jinja` has the markup and the text."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from sawtk.files.atomic import write_file
from sawtk.inference.report_data import ReportData
from sawtk.inference.review import write_review_list
from sawtk.reporting import plots, text
from sawtk.reporting.confusion import build_confusion_section
from sawtk.reporting.findings import describe_unknown_images
from sawtk.reporting.label_page import LABEL_PAGE_FILE, write_label_page
from sawtk.reporting.operating_point_section import render_operating_point_section
from sawtk.reporting.slide_files import DOUBTFUL_DIRECTORY, SUGGESTIONS_DIRECTORY, write_review_regions
from sawtk.reporting.templates import load_template

REPORT_FILE = "report.html"
# Per plot title, the keys of an epoch's record and their legend labels.
_LEARNING_CURVES = {
    "Evaluation (%)": text.SCORE_NAMES,
    "Training": {"loss_labeled": "labeled loss", "loss_unlabeled": "unlabeled loss", "mask_rate": "mask rate"},
}
# Per plot title, the key of an epoch's record that has a value per class.
_CLASS_HISTORIES = {
    "Pseudo-labels per class": "pseudo_label_counts",
    "Weights of the unlabeled loss": "unlabeled_weights",
}


def write_report(work_dir: Path, report_data: ReportData, output_directory: Path) -> Path:
    """Write `report.html` to `output_directory` and return its path. The files for labeling go to `work_dir`."""
    suggestions_path = page_path = doubtful_path = None
    summary = report_data.pool_summary
    if summary and (tiles := report_data.tiles):
        suggestions_path = write_review_regions(work_dir, SUGGESTIONS_DIRECTORY, tiles, summary.suggestions)
        doubtful_path = write_review_regions(work_dir, DOUBTFUL_DIRECTORY, tiles, report_data.doubtful_items)
    elif summary:
        suggestions_path = write_review_list(work_dir, "to_label", summary.suggestions)
        items = summary.suggestions + report_data.doubtful_items
        if any(item.path and item.pixels is not None for item in items) or (work_dir / LABEL_PAGE_FILE).exists():
            page_path = work_dir / LABEL_PAGE_FILE
            write_label_page(page_path, report_data.record["classes"], items)
    path = output_directory / REPORT_FILE
    write_file(path, render_report(report_data, suggestions_path, page_path, doubtful_path))
    return path


def render_report(
    report_data: ReportData,
    suggestions_path: Path | None = None,
    page_path: Path | None = None,
    doubtful_path: Path | None = None,
) -> str:
    calibration = report_data.calibration
    record = report_data.record
    # A `fit` without validation images has only the scores of its cross-validation.
    scores = record if "recall" in record else report_data.comparison
    confusion_entries = scores.get("confusion")
    return load_template("html_report.jinja").render(
        vars(report_data),
        suggestions_path=suggestions_path,
        page_path=page_path,
        doubtful_path=doubtful_path,
        describe_unknown_images=describe_unknown_images,
        operating_point_section=calibration and render_operating_point_section(calibration, record["classes"]),
        recalls=list(scores.get("recall", {}).values()),
        confusion=build_confusion_section(confusion_entries, len(record["classes"])) if confusion_entries else None,
        learning_curves=_plot_learning_curves(record["history"]),
        class_histories=_plot_class_histories(record["history"]),
        class_colors=plots.CLASS_COLORS,
    )


def _plot_learning_curves(history: list[dict[str, Any]]) -> dict[str, Figure]:
    """Return the figures by title. A curve that is zero throughout is omitted, as is a figure without curves."""
    figures = {}
    for title, labels in _LEARNING_CURVES.items():
        series = {
            label: [(epoch["steps"], epoch[key]) for epoch in history if key in epoch]
            for key, label in labels.items()
            if any(epoch.get(key) for epoch in history)
        }
        if series:
            figures[title] = plots.plot_curves(title, series)
    return figures


def _plot_class_histories(history: list[dict[str, Any]]) -> dict[str, Figure]:
    """Return the figures by title. A run without pseudo-labels has none."""
    if not any(any(epoch["pseudo_label_counts"]) for epoch in history):
        return {}
    steps = [epoch["steps"] for epoch in history]
    return {
        title: plots.plot_class_history(title, steps, np.array([epoch[key] for epoch in history]))
        for title, key in _CLASS_HISTORIES.items()
    }
