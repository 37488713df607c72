from dataclasses import replace

import numpy as np
import pytest
import torch
from toy.calibration import CLASSES, build_calibration

from sawtk.calibration.decision import Thresholds
from sawtk.calibration.held_out_sample import HeldOutSample
from sawtk.calibration.operating_points import apply_targets, measure_rates, summarize_operating_point
from sawtk.calibration.state import HeldOutPredictions
from sawtk.errors import SawtkError

RECALL_TARGET = {"recall": {"dent": 0.95}}


def summarize_targets(calibration, targets):
    return summarize_operating_point(apply_targets(calibration, CLASSES, targets), CLASSES)


@pytest.mark.parametrize(("image_count", "is_promised"), [(44, False), (45, True)])
def test_recall_of_95_percent_needs_45_images(image_count, is_promised):
    (result,) = summarize_targets(build_calibration([50, 50, image_count]), RECALL_TARGET).results
    assert (result.is_promised, result.required_count) == (is_promised, None if is_promised else 45)


def test_recall_is_not_promised_from_many_images_of_few_groups():
    (result,) = summarize_targets(build_calibration([10, 10, 10], group_size=20), RECALL_TARGET).results
    assert (result.supported_value, result.required_count) == (0.79, 898)  # 20 * log(0.1) / log(0.95)


def test_recall_threshold_lies_between_the_expected_order_statistics():
    calibration = apply_targets(build_calibration([50, 50, 100]), CLASSES, RECALL_TARGET)
    scores = calibration.held_out.probabilities[100:, 2].sort().values
    assert scores[0] < calibration.thresholds.recall[2] < scores[1]  # 2 misses have a binomial tail of 0.118.


def test_threshold_is_not_an_observed_value():
    calibration = apply_targets(build_calibration(), CLASSES, {"precision": 0.95})
    distances = calibration.held_out.probabilities.amax(1) - calibration.thresholds.confidence[0]
    assert distances.abs().min() > 1e-4


@pytest.mark.parametrize(
    "targets",
    [
        {"precision": 0.97},
        {"class_precision": {"dent": 0.95}},
        {"recall": {"dent": 0.88, "scratch": 0.88}},
        {"recall": {"dent": 0.9}, "class_precision": {"ok": 0.97}, "precision": 0.93},
    ],
    ids=str,
)
def test_promised_targets_hold_on_new_images(targets):
    population = HeldOutSample(build_calibration([5000] * 3, seed=1000))
    is_missed = []
    for seed in range(20):
        calibration = apply_targets(build_calibration([300] * 3, seed=seed), CLASSES, targets)
        labels, _ = population.classify(calibration.thresholds)
        results = [result for result in summarize_operating_point(calibration, CLASSES).results if result.is_promised]
        is_missed += [population.count_outcomes(target, labels).rate < target.value for target, *_ in results]
    assert len(is_missed) >= 12
    assert np.mean(is_missed) <= 0.25


def test_class_precision_is_not_promised_from_few_images_of_a_frequent_class():
    calibration = build_calibration([50, 50, 100], separation=8)
    targets = {"class_precision": {"dent": 0.95}}
    assert summarize_targets(calibration, targets).results[0].is_promised
    calibration = replace(calibration, pool_prior=torch.tensor([0.98, 0.01, 0.01]))
    assert not summarize_targets(calibration, targets).results[0].is_promised


@pytest.mark.parametrize(
    ("calibration", "targets", "message"),
    [
        (build_calibration(separation=0.1), {"precision": 0.99}, "99% is unreachable"),
        (build_calibration(separation=1), {"recall": {"dent": 0.99}, "precision": 0.9}, "with the other targets"),
        (build_calibration(separation=1), {"recall": {"dent": 0.99, "ok": 0.99}}, "with the other targets"),
        (build_calibration([9, 9, 0]), RECALL_TARGET, "no held-out image is of the class 'dent'"),
        (build_calibration([9, 0, 0]), {"precision": 0.9}, "fewer than 2 classes"),
        (build_calibration(), {"recall": {"dant": 0.9}}, "Did you mean 'dent'"),
    ],
)
def test_apply_targets_rejects_an_impossible_target(calibration, targets, message):
    with pytest.raises(SawtkError, match=message):
        apply_targets(calibration, CLASSES, targets)


def test_rates_are_weighted_to_the_pool_and_count_an_abstention_as_a_miss():
    probabilities = torch.tensor([[0.9, 0.1], [0.2, 0.8], [0.1, 0.9], [0.45, 0.55]])
    held_out = HeldOutPredictions(probabilities, torch.zeros(4), torch.tensor([0, 0, 1, 1]), torch.arange(4))
    calibration = build_calibration([1, 1], held_out=held_out, pool_prior=torch.tensor([0.8, 0.2]))
    rates = measure_rates(HeldOutSample(calibration), Thresholds(torch.full((2,), torch.inf), torch.full((2,), 0.6)))
    assert np.hstack(rates) == pytest.approx([0.1, 5 / 9, 0.5, 0.5, 1, 0.2, 0, 0.5])


def test_precision_that_cannot_be_promised_costs_nothing_without_errors():
    calibration = build_calibration([8, 3, 3], separation=5, pool_prior=torch.tensor([0.1, 0.1, 0.8]))
    assert summarize_targets(calibration, {"precision": 0.9}).rates.abstention_rate == 0
