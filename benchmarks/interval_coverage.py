"""Simulates test sets, and prints how often the intervals of `sawtk evaluate` contain the true value.

Usage: python benchmarks/interval_coverage.py [TRIAL_COUNT]
"""

import sys

import numpy as np

from sawtk.evaluation.intervals import compare_paired, compute_ece_interval, compute_recall_intervals

# The images per class, the true recall of each class, and the images per group.
SCENARIOS = {
    "3 classes of 30": ([30] * 3, [0.9, 0.8, 0.7], 1),
    "classes of 100, 20, 3 and 2": ([100, 20, 3, 2], [0.95, 0.9, 0.8, 0.7], 1),
    "2 classes of 25, recall 98%": ([25] * 2, [0.98] * 2, 1),
    "50 classes of 3": ([3] * 50, np.linspace(0.6, 0.95, 50), 1),
    "50 classes of 1": ([1] * 50, np.linspace(0.6, 0.95, 50), 1),
    "30 groups of 10": ([100] * 3, [0.9, 0.8, 0.7], 10),
    "6 groups of 20": ([60] * 2, [0.85, 0.7], 20),
}


def simulate_trial(counts: list[int], recalls: np.ndarray, group_size: int, seed: int) -> dict[str, bool]:
    """Return whether each interval contains its true value. The model is calibrated, and its rival equally good."""
    rng = np.random.default_rng([1, seed])
    labels = np.repeat(np.arange(len(counts)), counts)
    group_ids = np.arange(len(labels)) // group_size
    means = recalls[labels[::group_size]]
    # The images of a group share a success rate, with an intraclass correlation of 0.25.
    is_correct, is_other_correct = (
        rng.random(len(labels)) < rng.beta(3 * means, 3 * (1 - means))[group_ids] for _ in range(2)
    )
    intervals = compute_recall_intervals(is_correct, labels, group_ids, len(counts), seed) | {
        "ece": compute_ece_interval(recalls[labels], is_correct, group_ids, seed),
        "difference": compare_paired(is_correct, is_other_correct, labels, group_ids, seed)["bacc"]["interval"],
    }
    true_values = {"bacc": recalls.mean(), "gm": np.exp(np.log(recalls).mean()), "acc": recalls[labels].mean()}
    return {name: low <= 100 * true_values.get(name, 0) <= high for name, (low, high) in intervals.items()}


def main(trial_count: int) -> None:
    for title, (counts, recalls, group_size) in SCENARIOS.items():
        trials = [simulate_trial(counts, np.array(recalls), group_size, seed) for seed in range(trial_count)]
        rates = (f"{name} {np.mean([trial[name] for trial in trials]):.1%}" for name in trials[0])
        print(f"{title}: {', '.join(rates)}", flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 200)
