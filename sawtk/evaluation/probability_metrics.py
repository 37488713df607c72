"""Metrics of scores and confidences, in percent."""

from typing import Any

import numpy as np

BIN_COUNT = 10


def compute_ranking_metrics(scores: np.ndarray, is_positive: np.ndarray) -> dict[str, float | None]:
    """Return the `auroc` and `average_precision` of `scores` `[N]`, or None for both unless both outcomes occur."""
    positives, negatives = np.sort(scores[is_positive]), np.sort(scores[~is_positive])
    if not len(positives) or not len(negatives):
        return {"auroc": None, "average_precision": None}
    lower_negatives = np.searchsorted(negatives, positives, "left")
    outranked_negatives = (lower_negatives + np.searchsorted(negatives, positives, "right")) / 2  # A tie counts half.
    true_positives = len(positives) - np.searchsorted(positives, positives, "left")
    false_positives = len(negatives) - lower_negatives
    return {
        "auroc": float(100 * outranked_negatives.mean() / len(negatives)),
        "average_precision": float(100 * (true_positives / (true_positives + false_positives)).mean()),
    }


def assign_confidence_bins(confidence: np.ndarray) -> np.ndarray:
    """Return the index `[N]` among the bins [0, 0.1], (0.1, 0.2], ..., (0.9, 1]."""
    return np.searchsorted(np.linspace(0, 1, BIN_COUNT + 1)[1:-1], confidence)


def compute_calibration_metrics(confidence: np.ndarray, is_correct: np.ndarray) -> dict[str, Any]:
    """Return the top-label expected calibration error `ece`, and the nonempty bins as `reliability`."""
    bins = assign_confidence_bins(confidence)
    counts, confidence_sums, correct_counts = (np.bincount(bins, values) for values in (None, confidence, is_correct))
    return {
        "ece": float(100 * np.abs(correct_counts - confidence_sums).sum() / len(bins)),
        "reliability": [
            {
                "count": int(counts[index]),
                "confidence": float(100 * confidence_sums[index] / counts[index]),
                "accuracy": float(100 * correct_counts[index] / counts[index]),
            }
            for index in np.flatnonzero(counts)
        ],
    }
