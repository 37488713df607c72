"""Plots, drawn without pyplot so that they need no window system and no global state."""

import io
from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

CLASS_COLORS = [str(color) for color in TABLEAU_COLORS.values()]


def encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110)
    return buffer.getvalue()


def plot_bar_chart(
    group_names: Sequence[str], series: Mapping[str, Sequence[tuple[float | None, float | None]]], x_label: str
) -> Figure:
    """Plot groups of horizontal bars. A series has a (value, deviation) per group. Names are not parsed as TeX."""
    figure = Figure((7, 1.2 + len(group_names) * (0.1 + 0.14 * len(series))), layout="constrained")
    axes = figure.subplots()
    bar_height = 0.8 / len(series)
    positions = np.arange(len(group_names))
    bars: list[Any] = []
    for index, pairs in enumerate(series.values()):
        values, deviations = np.array(pairs, float).T
        bars.append(axes.barh(positions + index * bar_height, values, bar_height, xerr=np.nan_to_num(deviations)))
    axes.set_yticks(positions + 0.4 - bar_height / 2, group_names, parse_math=False)
    axes.set(xlabel=x_label, ylim=(len(group_names), -0.5), axisbelow=True)
    axes.grid(axis="x", alpha=0.3)
    for legend_text in figure.legend(bars, series, loc="outside upper center", ncols=3).get_texts():
        legend_text.set_parse_math(False)
    return figure


def plot_curves(title: str, series: Mapping[str, Sequence[tuple[int, float]]]) -> Figure:
    """Plot a labeled line through the (step, value) points of each series."""
    axes = _create_axes(title)
    for name, points in series.items():
        axes.plot(*zip(*points, strict=True), label=name, marker=_select_marker(len(points)))
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return cast(Figure, axes.figure)


def plot_class_history(title: str, steps: Sequence[int], values: np.ndarray) -> Figure:
    """Plot `values`, `[epochs, K]`, as a line per class, or as a heat map if K exceeds `len(CLASS_COLORS)`."""
    axes = _create_axes(title)
    num_classes = values.shape[1]
    if num_classes <= len(CLASS_COLORS):
        axes.set_prop_cycle(color=CLASS_COLORS)
        axes.plot(steps, values, marker=_select_marker(len(steps)))
        axes.grid(alpha=0.3)
    else:
        extent = (0, steps[-1], num_classes - 0.5, -0.5)
        axes.figure.colorbar(axes.imshow(values.T, aspect="auto", extent=extent, interpolation="nearest"))
        axes.set_ylabel("class number")
    return cast(Figure, axes.figure)


def plot_confusion_matrix(fractions: np.ndarray) -> Figure:
    """Plot a heat map of `fractions`, `[K, K]`, a confusion matrix whose rows are normalized."""
    axes = _create_axes("Fraction of each true class", "predicted class number")
    axes.figure.colorbar(axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1))
    axes.set_ylabel("true class number")
    figure = cast(Figure, axes.figure)
    figure.set_size_inches(6.5, 5.5)
    return figure


def _create_axes(title: str, x_label: str = "step") -> Axes:
    axes = Figure((4.6, 3.1)).subplots(gridspec_kw={"left": 0.15, "bottom": 0.16, "right": 0.95})
    axes.set(title=title, xlabel=x_label)
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    return axes


def _select_marker(point_count: int) -> str | None:
    return "." if point_count < 40 else None
