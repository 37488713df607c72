"""Paired comparisons of candidates on held-out images, with their standard errors."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

UNSCORED = -1
"""The prediction of an image in a repeat that did not hold it out."""
MIN_SCORED_COUNT = 30
"""With fewer held-out images, a single prediction changes the score more than the pool's expected effect."""


@dataclass(frozen=True)
class HeldOutScores:
    """One candidate's predicted labels and cross-entropy `losses`, both `[repeats, N]`.

    Where a repeat did not hold an image out, they are `UNSCORED` and NaN. `seconds` is the time that the folds took.
    `logits` `[scored_count, K]` are the means over the repeats, for the images that `is_scored` marks.
    """

    predictions: np.ndarray
    losses: np.ndarray
    fold_count: int = 1
    seconds: float = 0
    logits: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @property
    def is_scored(self) -> np.ndarray:
        return (self.predictions != UNSCORED).any(0)

    @property
    def scored_count(self) -> int:
        return int(self.is_scored.sum())


@dataclass(frozen=True)
class HeldOutSet:
    """The `labels` and `group_ids`, both `[N]`, of the images that candidates are scored on.

    Images of one group, such as a slide, are not independent. Predictions have the shape `[repeats, N]`.
    """

    labels: np.ndarray
    group_ids: np.ndarray

    def compute_image_accuracies(self, predictions: np.ndarray) -> np.ndarray:
        """Return each image's fraction of correct predictions, `[N]`. It is NaN if no repeat held the image out."""
        return _average_repeats(np.where(predictions == UNSCORED, np.nan, predictions == self.labels))

    def compute_balanced_mean(self, values: np.ndarray) -> tuple[float, float]:
        """Return the mean of the class means of `values`, and its standard error clustered by group, in percent."""
        is_scored = ~np.isnan(values)
        values = values[is_scored]
        labels = np.unique(self.labels[is_scored], return_inverse=True)[1]
        class_counts = np.bincount(labels)
        class_means = np.bincount(labels, values) / class_counts
        # A class with one image has no within-class variance, so its residual is relative to the overall mean.
        residuals = values - np.where(class_counts > 1, class_means, class_means.mean())[labels]
        influence = residuals / (len(class_counts) * np.sqrt(class_counts * np.maximum(class_counts - 1, 1))[labels])
        standard_error = np.linalg.norm(np.bincount(self.group_ids[is_scored], influence))
        return 100 * float(class_means.mean()), 100 * float(standard_error)

    def score_predictions(self, predictions: np.ndarray, baseline: np.ndarray | None = None) -> tuple[float, float]:
        """Return the balanced accuracy, or its paired difference from that of `baseline`, and the standard error."""
        if baseline is None:
            return self.compute_balanced_mean(self.compute_image_accuracies(predictions))
        is_paired = (predictions != UNSCORED) & (baseline != UNSCORED)
        accuracies = [
            self.compute_image_accuracies(np.where(is_paired, item, UNSCORED)) for item in (predictions, baseline)
        ]
        return self.compute_balanced_mean(accuracies[0] - accuracies[1])

    def compute_loss(self, scores: HeldOutScores) -> float:
        """Return the balanced cross-entropy."""
        return self.compute_balanced_mean(_average_repeats(scores.losses))[0] / 100

    def compare_losses(self, scores: HeldOutScores, baseline: HeldOutScores) -> tuple[float, float]:
        """Return by how much the balanced loss is below that of `baseline`, and the standard error.

        The loss varies less between samples than the accuracy does, so it ranks candidates with fewer images.
        """
        gain, standard_error = self.compute_balanced_mean(_average_repeats(baseline.losses - scores.losses))
        return gain / 100, standard_error / 100


def _average_repeats(values: np.ndarray) -> np.ndarray:
    """Return the mean of each column of `values`, `[repeats, N]`, without its NaNs. A column of NaNs gives NaN."""
    return np.ma.masked_invalid(values).mean(0).filled(np.nan)


def is_clearly_better(held_out: HeldOutSet, scores: HeldOutScores, baseline: HeldOutScores) -> bool:
    """Return whether the loss is more than a standard error below that of `baseline`, and the accuracy not lower."""
    gain, standard_error = held_out.compare_losses(scores, baseline)
    return gain > standard_error and held_out.score_predictions(scores.predictions, baseline.predictions)[0] >= 0


def select_method(held_out: HeldOutSet, scores: Sequence[HeldOutScores]) -> tuple[int, str]:
    """Return the index of the selected candidate, and the reason.

    Args:
        scores: Those of the labels-only baseline, then those of each semi-supervised candidate.
    """
    baseline, *pool_scores = scores
    if baseline.scored_count < MIN_SCORED_COUNT:
        return 0, f"{baseline.scored_count} held-out images are too few to measure a gain from the pool"
    if not pool_scores:
        return 0, "there was no time to try the unlabeled images"
    gains = [held_out.score_predictions(candidate.predictions, baseline.predictions) for candidate in pool_scores]
    index = int(np.argmax([round(gain, 9) for gain, _ in gains]))
    gain, standard_error = gains[index]
    if gain <= 1e-9:
        return 0, f"the unlabeled images did not help ({gain:+.1f} ± {standard_error:.1f} points at best)"
    caveat = ", which could still be chance" if gain < 2 * standard_error else ""
    return 1 + index, f"the unlabeled images added {gain:.1f} ± {standard_error:.1f} points{caveat}"
