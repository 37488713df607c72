"""Computes the metrics of `sawtk evaluate` from a model's outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sawtk.evaluation import intervals
from sawtk.evaluation.metrics import compute_confusion_matrix, compute_mean_recalls, list_confusion_entries
from sawtk.evaluation.probability_metrics import compute_calibration_metrics, compute_ranking_metrics


@dataclass(frozen=True)
class LabeledPredictions:
    """A model's outputs for N labeled images. The index K, the number of `classes`, means none of the classes.

    Attributes:
        true_names: The N labels, which need not be in `classes`.
        group_ids: `[N]`. Images with the same ID are not independent.
        predicted_labels: `[N]`, K where the model abstains.
        probabilities: `[N, K]`.
        is_flagged: `[N]`, whether `unknown_score` reaches its threshold.
    """

    classes: Sequence[str]
    true_names: Sequence[str]
    group_ids: np.ndarray
    predicted_labels: np.ndarray
    probabilities: np.ndarray
    confidence: np.ndarray
    unknown_score: np.ndarray
    is_flagged: np.ndarray

    @cached_property
    def true_labels(self) -> np.ndarray:
        class_indices = {name: index for index, name in enumerate(self.classes)}
        return np.array([class_indices.get(name, len(self.classes)) for name in self.true_names])

    @cached_property
    def is_known(self) -> np.ndarray:
        return self.true_labels < len(self.classes)

    @cached_property
    def is_abstained(self) -> np.ndarray:
        return self.predicted_labels == len(self.classes)

    @cached_property
    def is_correct(self) -> np.ndarray:
        return self.is_known & (self.predicted_labels == self.true_labels)

    @cached_property
    def selected_labels(self) -> np.ndarray:
        """The class `[N]` that `confidence` refers to. Where the model abstains, it is the most probable one."""
        return np.where(self.is_abstained, self.probabilities.argmax(1), self.predicted_labels)


def score_predictions(predictions: LabeledPredictions, seed: int) -> dict[str, Any]:
    """Return the metrics. All but `unknown` and `confusion` cover only the images of the model's classes."""
    is_known = predictions.is_known
    confusion = compute_confusion_matrix(
        predictions.true_labels, predictions.predicted_labels, len(predictions.classes) + 1
    )
    is_selected_correct = (predictions.selected_labels == predictions.true_labels)[is_known]
    return {
        **compute_mean_recalls(confusion[:-1]),
        **compute_calibration_metrics(predictions.confidence[is_known], is_selected_correct),
        "intervals": _compute_intervals(predictions, is_selected_correct, seed),
        "abstention": {
            "count": int(confusion[:-1, -1].sum()),
            "rate": _compute_percentage(confusion[:-1, -1].sum(), is_known.sum()),
            "acc_of_given_labels": _compute_percentage(confusion[:-1].trace(), confusion[:-1, :-1].sum()),
        },
        "per_class": _score_classes(predictions, confusion[:-1]),
        "unknown": None if is_known.all() else _score_unknown_classes(predictions),
        "confusion": list_confusion_entries(confusion),
    }


def compare_predictions(predictions: LabeledPredictions, other: LabeledPredictions, seed: int) -> dict[str, Any]:
    """Compare two models on those of the same images whose class both have."""
    is_shared = predictions.is_known & other.is_known
    is_correct, is_other_correct = predictions.is_correct[is_shared], other.is_correct[is_shared]
    labels = predictions.true_labels[is_shared]
    return {
        "image_count": int(is_shared.sum()),
        "class_count": len(np.unique(labels)),
        "only_model_correct": int((is_correct & ~is_other_correct).sum()),
        "only_other_correct": int((~is_correct & is_other_correct).sum()),
        **intervals.compare_paired(is_correct, is_other_correct, labels, predictions.group_ids[is_shared], seed),
    }


def _compute_percentage(count: float, total: float) -> float | None:
    return float(100 * count / total) if total else None


def _score_classes(predictions: LabeledPredictions, confusion: np.ndarray) -> dict[str, dict[str, Any]]:
    """Return each class's metrics, with None where one is undefined. `confusion` is `[K, K + 1]`."""
    known_rows = np.flatnonzero(predictions.is_known)
    labels = predictions.true_labels[known_rows]
    counts = zip(confusion.diagonal(), confusion.sum(1), confusion.sum(0)[:-1], strict=True)
    return {
        predictions.classes[label]: {
            "count": int(true_count),
            "precision": _compute_percentage(correct_count, predicted_count),
            "recall": _compute_percentage(correct_count, true_count),
            "f1": _compute_percentage(2 * correct_count, true_count + predicted_count),
            **compute_ranking_metrics(predictions.probabilities[known_rows, label], labels == label),
        }
        for label, (correct_count, true_count, predicted_count) in enumerate(counts)
    }


def _score_unknown_classes(predictions: LabeledPredictions) -> dict[str, Any]:
    is_unknown = ~predictions.is_known
    names, counts = np.unique(np.array(predictions.true_names, object)[is_unknown], return_counts=True)
    return {
        "counts": dict(zip(names.tolist(), counts.tolist(), strict=True)),
        "auroc_confidence": compute_ranking_metrics(-predictions.confidence, is_unknown)["auroc"],
        "auroc_unknown_score": compute_ranking_metrics(predictions.unknown_score, is_unknown)["auroc"],
        "flagged": float(100 * predictions.is_flagged[is_unknown].mean()),
        "known_flagged": float(100 * predictions.is_flagged[~is_unknown].mean()),
        "abstained": float(100 * predictions.is_abstained[is_unknown].mean()),
    }


def _compute_intervals(
    predictions: LabeledPredictions, is_selected_correct: np.ndarray, seed: int
) -> dict[str, Any] | None:
    is_known = predictions.is_known
    group_ids = predictions.group_ids[is_known]
    if not intervals.has_enough_groups(group_ids):
        return None

    def compute_by_class(labels: np.ndarray, mask: np.ndarray) -> dict[str, list[float]]:
        arrays = (predictions.is_correct[mask], labels[mask], predictions.group_ids[mask])
        return {predictions.classes[k]: ends for k, ends in intervals.compute_class_intervals(*arrays, seed).items()}

    is_correct, labels = predictions.is_correct[is_known], predictions.true_labels[is_known]
    return {
        **intervals.compute_recall_intervals(is_correct, labels, group_ids, len(predictions.classes), seed),
        "ece": intervals.compute_ece_interval(predictions.confidence[is_known], is_selected_correct, group_ids, seed),
        "recall": compute_by_class(predictions.true_labels, is_known),
        "precision": compute_by_class(predictions.predicted_labels, is_known & ~predictions.is_abstained),
    }
