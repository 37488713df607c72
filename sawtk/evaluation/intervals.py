"""Bootstrap intervals, in percent, of a model's metrics and of the paired difference between two models."""

from typing import Any

import numpy as np

from sawtk.evaluation.bootstrap import COVERAGE, GroupBootstrap, average_with_largest_shift, compute_interval
from sawtk.evaluation.metrics import get_zero_recall_substitute
from sawtk.evaluation.probability_metrics import assign_confidence_bins

MIN_GROUPS = 5
"""Fewer groups than this get no interval. An image without a group is a group."""


def has_enough_groups(group_ids: np.ndarray) -> bool:
    return len(np.unique(group_ids)) >= MIN_GROUPS


def compute_recall_intervals(
    is_correct: np.ndarray, labels: np.ndarray, group_ids: np.ndarray, num_classes: int, seed: int
) -> dict[str, list[float]]:
    """Return the intervals of `bacc`, `gm` and `acc`."""
    by_class = GroupBootstrap(is_correct, labels, group_ids, seed)
    intervals = {
        "bacc": by_class.compute_mean_interval(),
        "gm": _compute_gm_interval(by_class, get_zero_recall_substitute(num_classes) / 100),
        "acc": GroupBootstrap(is_correct, np.zeros_like(labels), group_ids, seed).compute_mean_interval(),
    }
    return {name: (100 * interval).tolist() for name, interval in intervals.items()}


def compute_class_intervals(
    is_correct: np.ndarray, labels: np.ndarray, group_ids: np.ndarray, seed: int
) -> dict[int, list[float]]:
    """Return the interval of the fraction of correct images for each label that occurs."""
    if not len(labels):
        return {}
    intervals = 100 * GroupBootstrap(is_correct, labels, group_ids, seed).compute_class_intervals()
    return dict(zip(np.unique(labels).tolist(), intervals.tolist(), strict=True))


def compute_ece_interval(
    confidence: np.ndarray, is_correct: np.ndarray, group_ids: np.ndarray, seed: int
) -> list[float]:
    """Return a conservative interval of the expected calibration error.

    The estimate is biased upward, so its percentiles would exclude 0 for a calibrated model. By the triangle
    inequality, its error is at most the sum of the errors of the bins, whose quantile is the interval's radius.
    """
    bins = assign_confidence_bins(confidence)
    gaps = GroupBootstrap(is_correct - confidence.astype(float), bins, group_ids, seed, (-1, 1))
    fractions = np.unique(bins, return_counts=True)[1] / len(bins)
    errors = np.abs(gaps.replicates - gaps.means) @ fractions
    extra_weights = np.random.default_rng([seed, 1]).beta(1, len(np.unique(group_ids)), len(errors))
    radius = np.quantile(errors + extra_weights, COVERAGE)  # The additional group of `GroupBootstrap`.
    return (100 * (np.abs(gaps.means) @ fractions + np.array([-radius, radius])).clip(0, 1)).tolist()


def compare_paired(
    is_correct: np.ndarray, is_other_correct: np.ndarray, labels: np.ndarray, group_ids: np.ndarray, seed: int
) -> dict[str, dict[str, Any]]:
    """Return both models' `bacc` and `acc` on the same images, each with the difference and its interval."""
    differences = is_correct.astype(float) - is_other_correct
    results = {}
    for name, strata in {"bacc": labels, "acc": np.zeros_like(labels)}.items():
        image_weights = 1 / np.bincount(strata)[strata]
        score, other_score = (100 * np.average(mask, weights=image_weights) for mask in (is_correct, is_other_correct))
        interval = None
        if has_enough_groups(group_ids):
            bootstrap = GroupBootstrap(differences, strata, group_ids, seed, (-1, 1))
            interval = (100 * bootstrap.compute_mean_interval()).tolist()
        results[name] = {
            "model": float(score),
            "other": float(other_score),
            "difference": float(score - other_score),
            "interval": interval,
            "beyond_noise": interval and not interval[0] <= 0 <= interval[1],
        }
    return results


def _compute_gm_interval(recalls: GroupBootstrap, zero_substitute: float) -> np.ndarray:
    """Return the interval `[2]` of the geometric mean, as fractions."""

    def compute_logs(values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(values, zero_substitute))

    logs = compute_logs(recalls.replicates)
    lower = average_with_largest_shift(logs, compute_logs(recalls.add_extra_group(recalls.replicates, 0)))
    # The logarithm biases the estimate downward, and the replicates by as much again.
    bias = logs.mean() - compute_logs(recalls.means).mean()
    shifted_logs = compute_logs(recalls.add_extra_group(recalls.replicates, 1))
    # An observed recall of zero has no variance, so each such class gets the additional group.
    upper_logs = np.where(recalls.means > 0, logs, shifted_logs)
    upper = average_with_largest_shift(upper_logs, shifted_logs) - 2 * min(bias, 0)
    return np.exp(compute_interval(lower, upper)).clip(0, 1)
