"""Chooses thresholds whose recall or precision holds on new images, by tests on the held-out images.

Thresholds are tested in an order that does not depend on which predictions are correct, and a scan ends at its first
failure. So the probability that any accepted threshold misses its target is that of one test.
"""

import bisect
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sawtk.calibration.bounds import ALPHA, Outcomes, compute_lower_bound
from sawtk.calibration.decision import ABSTAIN, Thresholds
from sawtk.calibration.held_out_sample import HeldOutSample
from sawtk.calibration.targets import Target

CANDIDATE_COUNT = 60
"""The most confidence thresholds that a precision scan tests."""
_MIN_LABELED_COUNT = 10
"""A precision on fewer images, where more are available, is no evidence that a target is reachable."""
_EARLY_START_SHARE = 0.2
"""The share of `ALPHA` for a second, stricter start of the precision scan, in case the model is overconfident."""


class _Candidate(NamedTuple):
    """The confidence thresholds `[K]`, their outcomes, and the count and mean confidence of the labeled images."""

    thresholds: Tensor
    outcomes: Outcomes
    labeled_count: int
    mean_confidence: float


def find_recall_thresholds(
    sample: HeldOutSample, targets: Sequence[Target], estimate_recall: Callable[[Outcomes], float]
) -> Tensor:
    """Return the highest thresholds `[K]` at which `estimate_recall` reaches `targets`, or else the best recall.

    Lowering one class's threshold can take images from another, so they are lowered in turn until none changes.
    """
    thresholds = sample.build_neutral_thresholds().recall
    while True:
        previous_thresholds = thresholds.clone()
        for target in targets:
            threshold = _find_recall_threshold(sample, target, thresholds, estimate_recall)
            thresholds[target.class_index] = min(threshold, float(thresholds[target.class_index]))
        if torch.equal(thresholds, previous_thresholds):
            return thresholds


def _find_recall_threshold(
    sample: HeldOutSample, target: Target, recall_thresholds: Tensor, estimate_recall: Callable[[Outcomes], float]
) -> float:
    thresholds = Thresholds(recall_thresholds.clone(), torch.full_like(recall_thresholds, math.inf))
    thresholds.recall[target.class_index] = 0
    labels, _ = sample.classify(thresholds)
    scores = sample.probabilities[:, target.class_index].numpy()
    values = np.unique(scores[(labels == sample.labels) & (labels == target.class_index)])
    if not len(values):
        return math.inf

    def is_rejected(value: float) -> bool:
        outcomes = sample.count_outcomes(target, np.where(scores >= value, labels, ABSTAIN))
        return estimate_recall(outcomes) < target.value

    accepted_count = bisect.bisect_left(values, True, key=is_rejected)
    return _add_margin(float(values[max(accepted_count - 1, 0)]), scores)


def find_confidence_thresholds(sample: HeldOutSample, target: Target, thresholds: Thresholds) -> tuple[Tensor, float]:
    """Raise the confidence `thresholds` for a precision `target`, as little as promises it.

    If none does, return the lowest that are as precise as those with the highest bound, or have half of the errors that
    the target allows. If none reaches the target, return the most precise. Also return the highest value, up to the
    target's, that can be promised.
    """
    candidates = _list_candidates(sample, target, thresholds)
    if accepted := _scan_candidates(candidates, target.value):
        return accepted.thresholds, target.value
    lower_values = (percent / 100 for percent in range(99, 0, -1) if percent / 100 < target.value)
    supported_value = next((value for value in lower_values if _scan_candidates(candidates, value)), 0.0)
    if sufficient := [candidate for candidate in candidates if candidate.outcomes.rate >= target.value]:
        best = max(reversed(sufficient), key=lambda candidate: compute_lower_bound(candidate.outcomes))
        adequate_rate = min(best.outcomes.rate, (1 + target.value) / 2) - 1e-9
        best = next(candidate for candidate in reversed(sufficient) if candidate.outcomes.rate >= adequate_rate)
    else:
        best = max(candidates, key=lambda candidate: candidate.outcomes.rate)
    return best.thresholds, supported_value


def _list_candidates(sample: HeldOutSample, target: Target, thresholds: Thresholds) -> list[_Candidate]:
    """Return the candidates, from the strictest to the one that labels every image."""
    labels, confidence = sample.classify(thresholds)
    forced_labels, _ = sample.classify(thresholds._replace(confidence=torch.full_like(thresholds.confidence, math.inf)))
    in_scope = sample.select_images(target, labels)
    values = np.sort(confidence[in_scope & (forced_labels == ABSTAIN)])[::-1]
    last_rank, step_count = max(len(values), 1), CANDIDATE_COUNT // 2
    ranks = np.r_[np.linspace(1, last_rank, step_count), np.geomspace(1, last_rank, step_count)].round().astype(int)
    margins = {_add_margin(float(values[rank - 1]), values) for rank in np.unique(ranks) if len(values)}
    min_count = min(_MIN_LABELED_COUNT, math.ceil(in_scope.sum() / 2))
    candidates = []
    for threshold in [math.inf, *sorted(margins, reverse=True)]:
        raised = thresholds.confidence.clone()
        raised[slice(None) if target.class_index is None else target.class_index].clamp_(min=threshold)
        labels, _ = sample.classify(thresholds._replace(confidence=raised))
        mask = sample.select_images(target, labels)
        if mask.sum() >= min_count:
            mean_confidence = confidence[mask].mean() if mask.any() else 0
            outcomes = sample.count_outcomes(target, labels)
            candidates.append(_Candidate(raised, outcomes, int(mask.sum()), float(mean_confidence)))
    return candidates


def _scan_candidates(candidates: Sequence[_Candidate], value: float) -> _Candidate | None:
    """Return the last candidate whose precision is shown to be at least `value`, by the fallback procedure.

    After a passed test, the next one reuses its significance level. The scan starts where the confidences, which do
    not depend on the true labels, predict the most significant result.
    """

    def list_testable_indices(alpha: float) -> list[int]:
        """Return the candidates that would pass at `alpha` if they had no error."""
        min_group_count = math.log(alpha) / math.log(value)
        return [
            index
            for index, (_, outcomes, *_) in enumerate(candidates)
            if outcomes.successes + outcomes.errors > min_group_count * outcomes.unobserved_error
        ]

    if not (indices := list_testable_indices(ALPHA)):
        return None
    counts = [candidate.labeled_count for candidate in candidates]
    start = max(indices, key=lambda index: (candidates[index].mean_confidence - value) * math.sqrt(counts[index]))
    early_indices = [index for index in list_testable_indices(ALPHA * _EARLY_START_SHARE) if index < start]
    early_start = min(early_indices, key=lambda index: abs(3 * counts[index] - counts[start]), default=start)
    accepted, alpha = None, 0.0
    for index, candidate in enumerate(candidates):
        alpha += ALPHA * (_EARLY_START_SHARE * (index == early_start) + (1 - _EARLY_START_SHARE) * (index == start))
        if alpha and compute_lower_bound(candidate.outcomes, alpha) >= value:
            accepted = candidate
        else:
            alpha = 0.0
    return accepted


def _add_margin(value: float, observed_values: np.ndarray) -> float:
    """Return a threshold slightly below `value`, in the middle of the widest gap between `observed_values`."""
    lower = value - max(0.05 * min(value, 1 - value), 1e-4 * value)
    points = np.sort(np.r_[lower, observed_values[(observed_values > lower) & (observed_values < value)], value])
    index = np.diff(points).argmax()
    return float(points[index : index + 2].mean())
