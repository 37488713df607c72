"""Metrics, in percent. A METRICS entry maps a confusion matrix (true by predicted) and `DataInfo` to a dict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sawtk.registry import METRICS
from sawtk.structures import DataInfo


def compute_confusion_matrix(true_labels: np.ndarray, predicted_labels: np.ndarray, num_classes: int) -> np.ndarray:
    """Return the counts `[K, K]`, with a row per true class and a column per predicted class."""
    flat_indices = true_labels * num_classes + predicted_labels
    return np.bincount(flat_indices, minlength=num_classes**2).reshape(num_classes, -1)


def get_zero_recall_substitute(num_classes: int) -> float:
    """Return the percentage that replaces a recall of zero in the geometric mean, as in the SAW authors' code."""
    return 1 / num_classes


def compute_mean_recalls(confusion: np.ndarray) -> dict[str, float]:
    """Return `bacc`, `gm` and `acc` of the counts `[K, K]`. Any further column counts as errors."""
    support = confusion.sum(1)
    recall = 100 * confusion.diagonal()[support > 0] / support[support > 0]
    return {
        "bacc": float(recall.mean()),
        "gm": float(np.exp(np.log(np.where(recall > 0, recall, get_zero_recall_substitute(len(confusion)))).mean())),
        "acc": float(100 * confusion.trace() / support.sum()),
    }


def list_confusion_entries(confusion: np.ndarray) -> list[list[int]]:
    """Return the nonzero counts as `[true, predicted, count]` entries."""
    nonzero_indices = confusion.nonzero()
    return np.stack([*nonzero_indices, confusion[nonzero_indices]], 1).tolist()


@METRICS.register_module("recalls")
def compute_recall_metrics(confusion: np.ndarray, info: DataInfo) -> dict[str, Any]:
    """Return the balanced accuracy, geometric mean, accuracy, and the recall of each class and each class group.

    The groups `head`, `medium` and `tail` are the thirds of the classes, by descending labeled count. Classes with
    no evaluation image are excluded from the means. In the geometric mean, a recall of zero counts as 1 / (100 K).
    """
    support = confusion.sum(1)
    has_support = support > 0
    recall = 100 * confusion.diagonal() / np.maximum(support, 1)
    class_order = np.argsort(-np.array(info.labeled_counts), kind="stable")
    classes_per_group = max(info.num_classes // 3, 1)
    class_groups = np.split(class_order, [classes_per_group, -classes_per_group])
    group_recalls = {
        name: recall[indices[has_support[indices]]]
        for name, indices in zip(("head", "medium", "tail"), class_groups, strict=True)
    }
    return {
        **compute_mean_recalls(confusion),
        **{name: float(values.mean()) if len(values) else None for name, values in group_recalls.items()},
        "recall": {name: float(recall[k]) if has_support[k] else None for k, name in enumerate(info.classes)},
    }


def compute_scores(
    true_labels: np.ndarray, predicted_labels: np.ndarray, info: DataInfo, metric_configs: Sequence[dict] = ()
) -> dict[str, Any]:
    """Return the built-in metrics, those of `metric_configs`, and `confusion` as `[true, predicted, count]` entries."""
    confusion = compute_confusion_matrix(true_labels, predicted_labels, info.num_classes)
    scores = compute_recall_metrics(confusion, info)
    for metric_config in metric_configs:
        metric = METRICS.build(metric_config)
        scores |= {key: np.asarray(value).tolist() for key, value in metric(confusion, info).items()}
    return scores | {"confusion": list_confusion_entries(confusion)}
