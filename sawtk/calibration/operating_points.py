"""Turns recall and precision targets into thresholds, and measures what they achieve and cost."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sawtk.calibration.bounds import ALPHA, Outcomes, compute_lower_bound, estimate_required_count
from sawtk.calibration.decision import ABSTAIN, Thresholds
from sawtk.calibration.held_out_sample import ClassMix, HeldOutSample
from sawtk.calibration.state import Calibration
from sawtk.calibration.targets import Target, TargetResult, parse_targets
from sawtk.calibration.threshold_search import CANDIDATE_COUNT, find_confidence_thresholds, find_recall_thresholds
from sawtk.errors import SawtkError


class Rates(NamedTuple):
    """Fractions of the held-out images, weighted to the class mix. A rate without a denominator is NaN.

    Attributes:
        precision: The correct labels among all given labels.
        recall: `[K]`. An abstention is a miss.
        false_alarm_rate: `[K]`, the images of the other classes that get the class as their label.
    """

    abstention_rate: float
    precision: float
    recall: np.ndarray
    class_precision: np.ndarray
    false_alarm_rate: np.ndarray


class OperatingPointSummary(NamedTuple):
    """The `results` of the targets, and the rates with the model's thresholds and, as `baseline`, without any."""

    results: list[TargetResult]
    rates: Rates
    baseline: Rates
    class_mix: ClassMix
    class_counts: np.ndarray
    group_count: int


def apply_targets(calibration: Calibration, classes: Sequence[str], targets: Mapping[str, Any] | None) -> Calibration:
    """Return `calibration` with the thresholds for `targets`, which `parse_targets` describes. None removes them.

    Raise `SawtkError` if a class is unknown, or a target is out of reach even on the held-out images.
    """
    if not targets:
        return replace(calibration, thresholds=None, targets=None, supported_values=None)
    parsed_targets = parse_targets(targets, classes)
    sample = HeldOutSample(calibration)
    for target in parsed_targets:
        _check_measurable(sample, target, classes)
    try:
        thresholds, supported_values = _find_thresholds(sample, parsed_targets, classes, compute_lower_bound)
    except SawtkError:  # The margin that promises a recall may be all that puts another target out of reach.
        thresholds, supported_values = _find_thresholds(sample, parsed_targets, classes, lambda outcomes: outcomes.rate)
    return replace(calibration, thresholds=thresholds, targets=dict(targets), supported_values=supported_values)


def _find_thresholds(
    sample: HeldOutSample,
    parsed_targets: Sequence[Target],
    classes: Sequence[str],
    estimate_recall: Callable[[Outcomes], float],
) -> tuple[Thresholds, list[float]]:
    """Return the thresholds, and the highest value up to each target's that they promise."""
    recall_targets = [target for target in parsed_targets if target.metric == "recall"]
    recall_thresholds = find_recall_thresholds(sample, recall_targets, estimate_recall)
    thresholds = sample.build_neutral_thresholds()._replace(recall=recall_thresholds)
    supported_values = [target.value for target in parsed_targets]
    for index, target in enumerate(parsed_targets):
        if target.metric == "precision":
            confidence, supported_values[index] = find_confidence_thresholds(sample, target, thresholds)
            thresholds = thresholds._replace(confidence=confidence)

    labels, _ = sample.classify(thresholds)
    for index, target in enumerate(parsed_targets):  # A later target can change the outcomes of an earlier one.
        outcomes = sample.count_outcomes(target, labels)
        if outcomes.rate < target.value:
            raise _make_unreachable_error(target, outcomes.rate, classes, len(parsed_targets))
        if (bound := compute_lower_bound(outcomes)) < target.value and supported_values[index] == target.value:
            supported_values[index] = math.floor(100 * bound) / 100
    return thresholds, supported_values


def summarize_operating_point(calibration: Calibration, classes: Sequence[str]) -> OperatingPointSummary:
    sample = HeldOutSample(calibration)
    labels, _ = sample.classify(calibration.thresholds)
    results = []
    targets = parse_targets(calibration.targets or {}, classes)
    for target, supported_value in zip(targets, calibration.supported_values or [0.0] * len(targets), strict=True):
        outcomes = sample.count_outcomes(target, labels)
        image_count = int(sample.class_counts[target.class_index]) if target.metric == "recall" else len(labels)
        result = TargetResult(target, outcomes.rate, supported_value, image_count)
        if not result.is_promised:
            # A bound that reaches the target without a promise is optimistic: its threshold was the best of many.
            alpha = ALPHA / CANDIDATE_COUNT if compute_lower_bound(outcomes) >= target.value else ALPHA
            result = result._replace(required_count=estimate_required_count(outcomes, image_count, target.value, alpha))
        results.append(result)
    return OperatingPointSummary(
        results,
        measure_rates(sample, calibration.thresholds),
        measure_rates(sample, None),
        sample.class_mix,
        sample.class_counts,
        len(np.unique(sample.group_indices)),
    )


def measure_rates(sample: HeldOutSample, thresholds: Thresholds | None) -> Rates:
    labels, _ = sample.classify(thresholds)

    def sum_by_class(class_indices: np.ndarray, mask: np.ndarray) -> np.ndarray:
        return np.bincount(class_indices[mask], sample.weights[mask], len(sample.class_counts))

    actual = np.bincount(sample.labels, sample.weights, len(sample.class_counts))
    given = sum_by_class(labels, labels != ABSTAIN)
    correct = sum_by_class(labels, labels == sample.labels)
    with np.errstate(invalid="ignore", divide="ignore"):
        return Rates(
            float(sample.weights[labels == ABSTAIN].sum() / actual.sum()),
            float(correct.sum() / given.sum()),
            correct / actual,
            correct / given,
            (given - correct) / (actual.sum() - actual),
        )


def _check_measurable(sample: HeldOutSample, target: Target, classes: Sequence[str]) -> None:
    if target.class_index is not None and not sample.class_counts[target.class_index]:
        cause = f"no held-out image is of the class {classes[target.class_index]!r}"
    elif target.metric == "precision" and np.count_nonzero(sample.class_counts) < 2:
        cause = "the held-out images are of fewer than 2 classes"
    else:
        return
    raise SawtkError(
        f"The {target.format_name(classes)} cannot be measured: {cause}. Pass labeled images of each class in --val."
    )


def _make_unreachable_error(target: Target, rate: float, classes: Sequence[str], target_count: int) -> SawtkError:
    condition, remedy = (" together with the other targets", "a") if target_count > 1 else ("", "the")
    return SawtkError(
        f"A {target.format_name(classes)} of {100 * target.value:g}% is unreachable{condition}: the held-out images "
        f"give at most {math.floor(1000 * rate) / 10:g}%. Lower {remedy} target, or fit with more labels."
    )
