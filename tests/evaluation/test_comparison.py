import numpy as np
import pytest

from sawtk.evaluation.comparison import UNSCORED, HeldOutScores, HeldOutSet, is_clearly_better, select_method

LABELS = np.repeat([0, 1], [8, 4])
ACCURACIES = np.array([1, 1, 1, 1, 0, 0, 0, 0, 1, 1, 1, 0.0])
INDEPENDENT_STANDARD_ERROR = 100 * np.sqrt(ACCURACIES[:8].var(ddof=1) / 8 + ACCURACIES[8:].var(ddof=1) / 4) / 2


def test_image_accuracy_counts_only_the_repeats_that_held_the_image_out():
    predictions = np.array([[1, 1, UNSCORED], [0, UNSCORED, UNSCORED]])
    accuracies = HeldOutSet(np.ones(3, int), np.arange(3)).compute_image_accuracies(predictions)
    np.testing.assert_array_equal(accuracies, [0.5, 1, np.nan])


def test_balanced_mean_of_independent_images_has_the_stratified_standard_error():
    mean, standard_error = HeldOutSet(LABELS, np.arange(12)).compute_balanced_mean(ACCURACIES)
    assert mean == pytest.approx(62.5)
    assert standard_error == pytest.approx(INDEPENDENT_STANDARD_ERROR)


def test_groups_of_correlated_images_increase_the_standard_error():
    _, standard_error = HeldOutSet(LABELS, np.arange(12) // 2).compute_balanced_mean(ACCURACIES)
    assert standard_error > INDEPENDENT_STANDARD_ERROR


@pytest.mark.parametrize(
    ("image_count", "error_counts", "expected_index"),
    [(40, (10, 6, 2), 2), (40, (4, 4, 9), 0), (29, (10, 6, 2), 0)],
    ids=["gain", "tie", "too few images"],
)
def test_select_method_requires_a_gain_on_30_images(image_count, error_counts, expected_index):
    held_out = HeldOutSet(np.zeros(image_count, int), np.arange(image_count))
    predictions = [(np.arange(image_count) < error_count).astype(int)[None] for error_count in error_counts]
    assert select_method(held_out, [HeldOutScores(item, item * 1.0) for item in predictions])[0] == expected_index


def test_paired_differences_use_only_the_images_that_both_candidates_scored():
    held_out = HeldOutSet(np.zeros(4, int), np.arange(4))
    baseline = HeldOutScores(np.array([[0, 0, 1, 1], [1, 1, 1, 1]]), np.array([[1.0, 2, 9, 9], [9, 9, 9, 9]]))
    partial = HeldOutScores(np.full((2, 4), UNSCORED), np.full((2, 4), np.nan))
    partial.predictions[0, :2], partial.losses[0, :2] = 0, [0.5, 1.5]
    assert held_out.score_predictions(partial.predictions, baseline.predictions)[0] == 0
    assert held_out.compare_losses(partial, baseline) == pytest.approx((0.5, 0))


@pytest.mark.parametrize(
    ("losses", "error_count", "expected"),
    [([0.5, 0.6, 0.4, 0.5], 0, True), ([0.5, 0.6, 0.4, 0.5], 1, False), ([0.1, 1.8, 0.1, 1.8], 0, False)],
    ids=["lower loss", "lower accuracy", "within noise"],
)
def test_is_clearly_better_needs_a_lower_loss_and_no_lower_accuracy(losses, error_count, expected):
    baseline = HeldOutScores(np.zeros((1, 4), int), np.ones((1, 4)))
    scores = HeldOutScores((np.arange(4) < error_count).astype(int)[None], np.array([losses]))
    assert is_clearly_better(HeldOutSet(np.zeros(4, int), np.arange(4)), scores, baseline) == expected
