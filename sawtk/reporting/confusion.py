"""Prepares a confusion matrix for the macro `render_confusion`."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from sawtk.reporting import plots

MAX_TABULATED_CLASSES = 20
"""With more classes, the confusion matrix is a heat map with a list of its `MAX_LISTED_ERRORS` largest errors."""
MAX_LISTED_ERRORS = 15


@dataclass(frozen=True)
class ConfusionSection:
    """A confusion matrix as the template shows it.

    Attributes:
        fractions: `[K, K]`, with normalized rows.
        heat_map: None up to `MAX_TABULATED_CLASSES` classes.
        largest_errors: The (fraction, true label, predicted label) of the largest entries off the diagonal.
    """

    fractions: np.ndarray
    heat_map: Figure | None
    largest_errors: list[tuple[float, int, int]]


def build_confusion_section(entries: list[list[int]], num_classes: int) -> ConfusionSection:
    """Convert the `[true, predicted, count]` entries of a record."""
    confusion = np.zeros((num_classes, num_classes))
    true_labels, predicted_labels, counts = np.array(entries).T
    confusion[true_labels, predicted_labels] = counts
    fractions = confusion / np.maximum(confusion.sum(1, keepdims=True), 1)
    errors = [
        (fractions[true_label, predicted_label], true_label, predicted_label)
        for true_label, predicted_label, _ in entries
        if true_label != predicted_label
    ]
    heat_map = plots.plot_confusion_matrix(fractions) if num_classes > MAX_TABULATED_CLASSES else None
    return ConfusionSection(fractions, heat_map, sorted(errors, reverse=True)[:MAX_LISTED_ERRORS])
