import numpy as np
import pytest
import torch

from sawtk.calibration.prior_estimation import estimate_prior
from sawtk.calibration.state import HeldOutPredictions
from sawtk.errors import SawtkError


def simulate_probabilities(rng, counts, separation=2.0, bias=0.0, group_size=1):
    """Return the posteriors of Gaussian classes, with `bias` added to the first logit, and the labels."""
    labels = np.repeat(np.arange(len(counts)), counts)
    noise = rng.standard_normal((len(labels), len(counts)))[np.arange(len(labels)) // group_size]
    logits = separation * (separation * np.eye(len(counts))[labels] + noise)
    logits[:, 0] += bias
    return torch.from_numpy(logits).softmax(1).float(), torch.from_numpy(labels)


def simulate_held_out(rng, counts, group_size=1, **options):
    probabilities, labels = simulate_probabilities(rng, counts, group_size=group_size, **options)
    return HeldOutPredictions(probabilities, torch.zeros(len(labels)), labels, torch.arange(len(labels)) // group_size)


def simulate_estimate(pool_counts, held_out_counts, seed=0, group_size=1, **options):
    rng = np.random.default_rng(seed)
    probabilities, _ = simulate_probabilities(rng, pool_counts, **options)
    return estimate_prior(probabilities, simulate_held_out(rng, held_out_counts, group_size, **options))


@pytest.mark.parametrize(
    ("pool_counts", "held_out_counts", "group_size", "max_width"),
    [
        ([800, 150, 50], [80, 15, 5], 1, 0.13),
        ([50, 150, 800], [80, 15, 5], 1, 0.3),
        ([30, 20, 10], [200, 200, 200], 1, 0.16),
        ([700, 300], [150, 150], 10, 0.2),
    ],
    ids=["same fractions", "reversed fractions", "small pool", "identical images within groups"],
)
def test_intervals_cover_the_fractions_and_are_narrow(pool_counts, held_out_counts, group_size, max_width):
    expected = torch.tensor(pool_counts) / sum(pool_counts)
    estimates = [simulate_estimate(pool_counts, held_out_counts, seed, group_size) for seed in range(40)]
    is_covered = torch.stack([(lower <= expected) & (expected <= upper) for _, lower, upper in estimates])
    assert is_covered.float().mean() >= 0.82
    assert torch.stack([upper - lower for _, lower, upper in estimates]).mean() <= max_width


def test_rare_class_is_not_overestimated_as_by_counting():
    rng = np.random.default_rng(0)
    probabilities, _ = simulate_probabilities(rng, [9500, 500], separation=1.5)
    estimate = estimate_prior(probabilities, simulate_held_out(rng, [500, 100], separation=1.5))
    assert probabilities.argmax(1).float().mean() > 0.15
    assert estimate.fractions[1] == pytest.approx(0.05, abs=0.025)


def test_held_out_labels_correct_biased_probabilities():
    assert simulate_estimate([1000, 1000], [500, 500], bias=2.0).fractions[0] == pytest.approx(0.5, abs=0.04)


def test_class_without_held_out_images_is_estimated_from_its_probabilities():
    estimate = simulate_estimate([200, 200, 600], [50, 50, 0], separation=2.5)
    assert estimate.fractions.tolist() == pytest.approx([0.2, 0.2, 0.6], abs=0.07)


def test_perfect_classifier_gives_the_counts():
    estimate = simulate_estimate([70, 30, 0], [10, 10, 10], separation=30.0)
    assert torch.allclose(torch.stack(estimate), torch.tensor([0.7, 0.3, 0]), atol=1e-4)


def test_uninformative_classifier_gives_wide_intervals():
    _, lower, upper = simulate_estimate([900, 100], [50, 50], separation=0.0)
    assert (upper - lower > 0.7).all()


def test_empty_pool_gives_uniform_fractions_and_no_bounds():
    assert torch.stack(simulate_estimate([0, 0], [9, 9])).tolist() == [[0.5, 0.5], [0, 0], [1, 1]]


@pytest.mark.parametrize("separation", [0.0, 0.5, 3.0, 30.0])
@pytest.mark.parametrize(
    ("pool_counts", "held_out_counts"),
    [([1, 0], [15, 15]), ([20000, 0, 0], [0, 0, 0]), ([5, 0] * 50, [1, 0, 0, 0] * 25)],
    ids=["one image", "no held-out images", "many classes"],
)
def test_fractions_are_positive_and_within_their_intervals(pool_counts, held_out_counts, separation):
    fractions, lower, upper = simulate_estimate(pool_counts, held_out_counts, separation=separation)
    assert fractions.sum() == pytest.approx(1)
    assert ((fractions > 0) & (lower >= 0) & (lower <= fractions) & (fractions <= upper) & (upper <= 1)).all()


def test_estimate_is_deterministic_for_a_sampled_pool():
    assert torch.equal(*(torch.stack(simulate_estimate([5000, 2000], [20, 20])) for _ in range(2)))


def test_non_finite_probabilities_are_rejected():
    with pytest.raises(SawtkError, match="not finite"):
        estimate_prior(torch.full((3, 2), torch.nan), simulate_held_out(np.random.default_rng(0), [5, 5]))
