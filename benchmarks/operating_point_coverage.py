"""Simulates how often a promised recall or precision is missed on new images.

Classes are Gaussian, so each simulated model is calibrated unless `sharpness` differs from 1.
"""

import argparse
from dataclasses import dataclass, replace
from typing import Any

import torch

from sawtk.calibration.held_out_sample import HeldOutSample
from sawtk.calibration.operating_points import apply_targets
from sawtk.calibration.state import Calibration, HeldOutPredictions
from sawtk.calibration.targets import parse_targets
from sawtk.errors import SawtkError

CLASSES = ["a", "b", "c"]
SEPARATION = 2.5


@dataclass
class Scenario:
    """`correlation` is that of the noise of a group's images. Group sizes are uniform from 1 to `max_group_size`."""

    name: str
    targets: dict[str, Any]
    groups_per_class: int = 200
    max_group_size: int = 1
    correlation: float = 0.0
    sharpness: float = 1.0
    pool_prior: tuple[float, ...] | None = None


SCENARIOS = [
    Scenario("recall, 45 per class", {"recall": {"c": 0.95}}, 45),
    Scenario("recall", {"recall": {"c": 0.95}}),
    Scenario("recall, groups", {"recall": {"c": 0.9}}, 60, 10, 0.9),
    Scenario("two recalls", {"recall": {"b": 0.93, "c": 0.9}}),
    Scenario("precision, 40 per class", {"precision": 0.95}, 40),
    Scenario("precision", {"precision": 0.97}),
    Scenario("precision, overconfident", {"precision": 0.97}, sharpness=3),
    Scenario("precision, groups", {"precision": 0.95}, 60, 10, 0.9),
    Scenario("precision, pool mix", {"precision": 0.97}, pool_prior=(0.9, 0.08, 0.02)),
    Scenario("class precision, pool mix", {"class_precision": {"c": 0.8}}, pool_prior=(0.8, 0.1, 0.1)),
    Scenario("recall and precision", {"recall": {"c": 0.9}, "precision": 0.93}),
]


def sample_calibration(scenario: Scenario) -> Calibration:
    group_count = len(CLASSES) * scenario.groups_per_class
    group_ids = torch.repeat_interleave(torch.randint(1, scenario.max_group_size + 1, (group_count,)))
    labels = group_ids % len(CLASSES)
    noise = scenario.correlation**0.5 * torch.randn(group_count, len(CLASSES))[group_ids]
    noise += (1 - scenario.correlation) ** 0.5 * torch.randn_like(noise)
    logits = scenario.sharpness * SEPARATION * (SEPARATION * torch.eye(len(CLASSES))[labels] + noise)
    held_out = HeldOutPredictions(logits.softmax(1), torch.zeros(len(labels)), labels, group_ids)
    pool_prior = torch.tensor(scenario.pool_prior) if scenario.pool_prior else None
    return Calibration(1.0, torch.zeros(len(CLASSES)), held_out, pool_prior=pool_prior)


def simulate_scenario(scenario: Scenario, trial_count: int) -> tuple[float, float]:
    """Return the fractions of all targets that were promised, and that were promised but missed."""
    population = HeldOutSample(sample_calibration(replace(scenario, groups_per_class=10_000, max_group_size=1)))
    targets = parse_targets(scenario.targets, CLASSES)
    promised_count = missed_count = 0
    for _ in range(trial_count):
        try:
            calibration = apply_targets(sample_calibration(scenario), CLASSES, scenario.targets)
        except SawtkError:
            continue
        labels, _ = population.classify(calibration.thresholds)
        for target, supported_value in zip(targets, calibration.supported_values or [], strict=True):
            if supported_value >= target.value:
                promised_count += 1
                missed_count += population.count_outcomes(target, labels).rate < target.value
    return promised_count / (trial_count * len(targets)), missed_count / (trial_count * len(targets))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=300)
    trial_count = parser.parse_args().trials
    print("| Scenario | Promised | Promised and missed |\n| --- | --- | --- |")
    for scenario in SCENARIOS:
        torch.manual_seed(0)
        promised_rate, missed_rate = simulate_scenario(scenario, trial_count)
        print(f"| {scenario.name} | {promised_rate:.0%} | {missed_rate:.1%} |", flush=True)


if __name__ == "__main__":
    main()
