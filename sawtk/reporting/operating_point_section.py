"""Renders the operating point's section of `report.html`, and replaces it in an existing page."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from sawtk.calibration.decision import ABSTAIN, Thresholds
from sawtk.calibration.held_out_sample import HeldOutSample
from sawtk.calibration.operating_points import Rates, measure_rates
from sawtk.calibration.state import Calibration
from sawtk.calibration.targets import parse_targets
from sawtk.reporting.operating_points import describe_operating_point, format_rate
from sawtk.reporting.templates import load_template

START_MARKER = "<!-- operating point: start -->"
END_MARKER = "<!-- operating point: end -->"
_RAREST_CLASS_COUNT = 3
_MAX_CURVE_COUNT = 8


def render_operating_point_section(calibration: Calibration, classes: Sequence[str]) -> Markup:
    """Return the section, between `START_MARKER` and `END_MARKER`."""
    sample = HeldOutSample(calibration)
    rates = measure_rates(sample, calibration.thresholds)
    class_indices = _select_classes(calibration, classes, sample)
    figure = Figure((9.4, 3.5))
    precision_axes, recall_axes = figure.subplots(
        1, 2, gridspec_kw={"left": 0.09, "bottom": 0.15, "right": 0.98, "top": 0.96, "wspace": 0.25}
    )
    _plot_precision(precision_axes, sample, calibration.thresholds or sample.build_neutral_thresholds(), rates)
    _plot_recall(recall_axes, sample, {index: classes[index] for index in class_indices}, rates)
    for axes in figure.axes:
        axes.grid(alpha=0.3)
        axes.set_xlim(-0.02, 1.02)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(PercentFormatter(1))
    columns = (rates.recall, rates.class_precision, rates.false_alarm_rate)
    class_rows = [
        [classes[index], sample.class_counts[index], *(format_rate(column[index]) for column in columns)]
        for index in class_indices
    ]
    macros: Any = load_template("operating_point.jinja").module
    section = macros.render_operating_point(describe_operating_point(calibration, classes), figure, class_rows)
    return Markup(f"{START_MARKER}\n") + section + Markup(END_MARKER)


def replace_operating_point_section(page: str, section: str) -> str:
    """Return `page` with `section` in place of its own. A page without one gets it at the end of its body."""
    start, end = page.find(START_MARKER), page.find(END_MARKER)
    if 0 <= start < end:
        return "".join([page[:start], section, page[end + len(END_MARKER) :]])
    index = page.rfind("</body>") if "</body>" in page else len(page)
    return "".join([page[:index], section, "\n", page[index:]])


def _select_classes(calibration: Calibration, classes: Sequence[str], sample: HeldOutSample) -> list[int]:
    """Return the classes that have a target or, if none has, the rarest ones with held-out images."""
    targets = parse_targets(calibration.targets or {}, classes)
    if targeted_indices := [target.class_index for target in targets if target.class_index is not None]:
        return list(dict.fromkeys(targeted_indices))
    indices = np.argsort(np.bincount(sample.labels, sample.weights, len(classes)), kind="stable")
    return indices[sample.class_counts[indices] > 0][:_RAREST_CLASS_COUNT].tolist()


def _accumulate_weights(scores: np.ndarray, *weights: np.ndarray) -> list[np.ndarray]:
    """Return the sums of each of `weights` `[N]` at or above each distinct score, from the highest score."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    return [np.bincount(ranks, values).cumsum() for values in weights]


def _plot_precision(axes: Axes, sample: HeldOutSample, thresholds: Thresholds, rates: Rates) -> None:
    labels, confidence = sample.classify(thresholds._replace(confidence=torch.zeros_like(thresholds.confidence)))
    forced_labels, _ = sample.classify(thresholds._replace(confidence=torch.full_like(thresholds.confidence, math.inf)))
    scores = np.where(forced_labels == ABSTAIN, confidence, math.inf)
    given, correct = _accumulate_weights(scores, sample.weights, sample.weights * (labels == sample.labels))
    (line,) = axes.plot(given / sample.weights.sum(), correct / given)
    axes.plot(1 - rates.abstention_rate, rates.precision, "o", color=line.get_color(), markeredgecolor="black")
    axes.set(xlabel="fraction of images labeled", ylabel="precision of all given labels")


def _plot_recall(axes: Axes, sample: HeldOutSample, names: dict[int, str], rates: Rates) -> None:
    lines, legend_names = [], []
    for index, name in list(names.items())[:_MAX_CURVE_COUNT]:
        is_member = sample.labels == index
        scores = sample.probabilities[:, index].numpy()
        hits, false_alarms = _accumulate_weights(scores, is_member, sample.weights * ~is_member)
        (line,) = axes.plot(np.r_[0, false_alarms / (false_alarms[-1] or 1)], np.r_[0, hits / hits[-1]])
        point = rates.false_alarm_rate[index], rates.recall[index]
        axes.plot(*point, "o", color=line.get_color(), markeredgecolor="black")
        lines.append(line)
        legend_names.append(f"{index} {textwrap.wrap(name, 30)[0] if name.strip() else ''}")
    for legend_text in axes.legend(lines, legend_names, loc="lower right", frameon=False).get_texts():
        legend_text.set_parse_math(False)
    axes.set(xlabel="false alarm rate: fraction of the other classes' images", ylabel="recall")
