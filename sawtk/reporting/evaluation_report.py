"""Renders an evaluation as one self-contained HTML page. `evaluation_report.jinja` has the markup."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from sawtk.reporting import evaluation_text
from sawtk.reporting.confusion import build_confusion_section
from sawtk.reporting.templates import load_template

PICTURE_SIZE = 160
MAX_SHOWN_ERRORS = 24
"""The limit for each of the wrong labels and the images of unknown classes."""


class ErrorRow(NamedTuple):
    """A row of `errors.csv`. `error` is `wrong`, `unknown_class` or `abstained`."""

    path: str
    label: str
    predicted: str
    confidence: float
    unknown_score: float
    group: str | None
    error: str


def render_evaluation_report(
    metrics: dict[str, Any], errors: Sequence[ErrorRow], load_picture: Callable[[str], np.ndarray] | None
) -> str:
    """Return the page. `load_picture` maps an error's path to pixels, and is None for a model of features."""
    extra_names = ["unknown"] * bool(metrics["unknown"])
    extra_names += ["abstained"] * any(predicted == len(metrics["classes"]) for _, predicted, _ in metrics["confusion"])
    confusion_classes = metrics["classes"] + ([f"({' / '.join(extra_names)})"] if extra_names else [])
    return load_template("evaluation_report.jinja").render(
        metrics=metrics,
        sentences=evaluation_text,
        confusion=build_confusion_section(metrics["confusion"], len(confusion_classes)),
        confusion_classes=confusion_classes,
        reliability_diagram=_plot_reliability(metrics["reliability"], evaluation_text.get_sample_noun(metrics)),
        errors_by_kind={kind: [row for row in errors if row.error == kind] for kind in ("wrong", "unknown_class")},
        max_shown_errors=MAX_SHOWN_ERRORS,
        load_picture=load_picture,
    )


def _plot_reliability(bins: list[dict[str, float]], noun: str) -> Figure:
    """Plot each bin's accuracy against its mean confidence, above its number of images."""
    confidence, accuracy, counts = ([row[key] for row in bins] for key in ("confidence", "accuracy", "count"))
    figure = Figure((4.6, 4.6), layout="constrained")
    accuracy_axes, count_axes = figure.subplots(2, sharex=True, height_ratios=[3, 1])
    accuracy_axes.plot([0, 100], [0, 100], "--", color="gray", label="calibrated")
    accuracy_axes.plot(confidence, accuracy, marker="o", label="model")
    accuracy_axes.set(ylabel="correct (%)", xlim=(-3, 103), ylim=(-3, 103))
    accuracy_axes.grid(alpha=0.3)
    accuracy_axes.legend(frameon=False)
    count_axes.bar_label(count_axes.bar(confidence, counts, 3), fontsize=7)
    count_axes.set(xlabel="confidence (%)", ylabel=f"{noun}s", yticks=[], ylim=(0, 1.3 * max(counts)))
    return figure
