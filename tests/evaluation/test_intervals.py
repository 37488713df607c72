import numpy as np
import pytest
from scipy import stats

from sawtk.evaluation import intervals


def compute_acc_interval(is_correct, group_ids, seed=0):
    return intervals.compute_recall_intervals(is_correct, np.zeros(len(is_correct), int), group_ids, 2, seed)["acc"]


@pytest.mark.parametrize(
    ("correct_count", "count", "tolerance"), [(5, 5, 3), (0, 8, 3), (21, 30, 2), (16000, 20000, 0.1)]
)
def test_interval_of_independent_images_is_clopper_pearson(correct_count, count, tolerance):
    expected = 100 * np.array(stats.binomtest(correct_count, count).proportion_ci())
    actual = compute_acc_interval(np.arange(count) < correct_count, np.arange(count))
    assert actual == pytest.approx(expected, abs=tolerance)


def test_copies_within_a_group_do_not_narrow_the_interval():
    is_correct, group_ids = np.arange(20) < 15, np.arange(20)
    expected = compute_acc_interval(is_correct, group_ids)
    assert compute_acc_interval(is_correct.repeat(10), group_ids.repeat(10)) == pytest.approx(expected)


def test_interval_depends_only_on_the_seed():
    first, second, third = (compute_acc_interval(np.arange(20) < 15, np.arange(20), seed) for seed in (1, 1, 2))
    assert first == second != third


def test_rare_class_among_many_groups_keeps_its_own_uncertainty():
    labels = (np.arange(10000) < 3).astype(int)
    actual = intervals.compute_class_intervals(np.ones(10000, bool), labels, np.arange(10000), 0)
    assert actual[1] == pytest.approx([100 * 0.025 ** (1 / 3), 100], abs=3)


@pytest.mark.parametrize(("counts", "group_size"), [([40, 10, 2], 1), ([2] * 20, 1), ([50, 50], 10)])
def test_intervals_cover_the_true_values_in_simulation(counts, group_size):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(counts)), counts)
    group_ids = np.arange(len(labels)) // group_size
    is_covered = []
    for seed in range(300):
        is_correct = (rng.random(len(labels)) < 0.8)[group_ids]
        ends = intervals.compute_recall_intervals(is_correct, labels, group_ids, len(counts), seed)
        is_covered.append([low <= 80 <= high for low, high in ends.values()])
    assert np.mean(is_covered, 0).min() >= 0.91


def test_ece_interval_includes_zero_if_a_confident_model_makes_no_error():
    assert intervals.compute_ece_interval(np.full(50, 0.98), np.ones(50, bool), np.arange(50), 0)[0] == 0


def test_ece_interval_excludes_zero_for_an_overconfident_model():
    low, high = intervals.compute_ece_interval(np.full(500, 0.95), np.arange(500) < 350, np.arange(500), 0)
    assert 18 < low < 25 < high < 32


@pytest.mark.parametrize(("win_count", "loss_count"), [(4, 0), (8, 0), (12, 6), (20, 5), (5, 20), (0, 0)])
def test_paired_verdict_matches_the_exact_mcnemar_test(win_count, loss_count):
    indices = np.arange(200)
    result = intervals.compare_paired(indices >= loss_count, indices < 200 - win_count, indices * 0, indices, 0)
    p_value = stats.binomtest(win_count, win_count + loss_count).pvalue if win_count else 1
    assert result["acc"]["beyond_noise"] == (p_value < 0.05)
