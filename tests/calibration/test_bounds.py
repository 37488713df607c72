import math

import numpy as np
import pytest

from sawtk.calibration.bounds import compute_lower_bound, count_outcomes, estimate_required_count


def count_independent_outcomes(success_count, image_count):
    return count_outcomes(np.arange(image_count) < success_count, np.arange(image_count))


@pytest.mark.parametrize(("success_count", "image_count"), [(1, 1), (1, 9), (45, 45), (90, 100), (480, 500)])
def test_lower_bound_has_a_binomial_tail_of_alpha(success_count, image_count):
    rate = compute_lower_bound(count_independent_outcomes(success_count, image_count))
    counts = range(success_count, image_count + 1)
    tail = sum(math.comb(image_count, count) * rate**count * (1 - rate) ** (image_count - count) for count in counts)
    assert tail == pytest.approx(0.1, abs=1e-5)


def test_lower_bound_counts_a_group_of_copies_once():
    outcomes = count_outcomes(np.arange(200) < 180, np.arange(200) // 10)
    assert compute_lower_bound(outcomes) == pytest.approx(compute_lower_bound(count_independent_outcomes(18, 20)))


def test_required_count_without_errors_is_the_log_ratio():
    assert estimate_required_count(count_independent_outcomes(10, 10), 10, 0.95) == math.ceil(math.log(0.1, 0.95))


def test_required_count_is_none_at_the_target_rate():
    assert estimate_required_count(count_independent_outcomes(19, 20), 20, 0.95) is None
