"""Builds the training statistics of an epoch's record."""

from typing import Any

import numpy as np

from sawtk.algorithms import Algorithm
from sawtk.structures import Predictions


def build_epoch_record(
    algorithm: Algorithm,
    pool_labels: np.ndarray,
    pool_predictions: Predictions | None,
    pseudo_label_counts: list[int] | None = None,
) -> dict[str, Any]:
    """Return the epoch's mean losses, class weights and pseudo-label counts.

    Args:
        pool_labels: The true labels `[M]` of the pool, negative where unknown. Known labels, as in a benchmark, add
            the precision and recall of the pseudo-labels that were trained on. Training never reads these metrics.
        pool_predictions: The result of a pass over the pool after the epoch's last step, if there was one.
        pseudo_label_counts: The counts from which the unlabeled weights were computed. The default is to count the
            labels of `pool_predictions`, or else the latest pseudo-labels from training.
    """
    raw_labels, target_labels = algorithm.tally.table.cpu().numpy().T

    def count_per_class(labels: np.ndarray) -> list[int]:
        return np.bincount(labels[labels >= 0], minlength=algorithm.info.num_classes).tolist()

    predicted_labels = raw_labels if pool_predictions is None else pool_predictions.labels.cpu().numpy()
    record: dict[str, Any] = {
        **algorithm.tally.get_means(),
        "stage": algorithm.stage.name,
        "unlabeled_weights": algorithm.unlabeled_weights.tolist(),
        "pseudo_label_counts": pseudo_label_counts or count_per_class(predicted_labels),
    }
    is_scored = (pool_labels >= 0) & (raw_labels >= 0) & (np.arange(len(raw_labels)) < algorithm.info.unlabeled_count)
    if is_scored.any():
        true_labels = pool_labels[is_scored]
        pseudo_labels = target_labels[is_scored]
        correct_counts = count_per_class(true_labels[pseudo_labels == true_labels])
        record["pseudo_label_precision"] = _compute_percentages(correct_counts, count_per_class(pseudo_labels))
        record["pseudo_label_recall"] = _compute_percentages(correct_counts, count_per_class(true_labels))
    return record


def _compute_percentages(counts: list[int], totals: list[int]) -> list[float | None]:
    return [round(100 * count / total, 2) if total else None for count, total in zip(counts, totals, strict=True)]
