import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from sawtk.errors import SawtkError
from sawtk.registry import WEIGHTINGS
from sawtk.weighting import compute_class_weights
from sawtk.weighting.functions import effective_number

COUNTS_WITH_EMPTY_CLASS = torch.tensor([1240] * 9 + [0])
CLASS_COUNTS = st.lists(st.integers(0, 10**9), min_size=2, max_size=40).map(torch.tensor)
MAX_RATIOS = st.sampled_from([None, 30])
BUILTIN_WEIGHTINGS = st.one_of(
    st.builds(dict, type=st.just("effective_number"), beta=st.just("auto") | st.floats(0, 1)),
    st.builds(dict, type=st.just("smoothed_inverse"), nu=st.floats(0, 1e9)),
    st.builds(dict, type=st.just("power"), exponent=st.floats(0, 3)),
    st.builds(dict, type=st.sampled_from(["uniform", "inverse_frequency"])),
).map(WEIGHTINGS.build)


def test_default_max_ratio_limits_the_weight_of_an_empty_class():
    assert compute_class_weights(effective_number, COUNTS_WITH_EMPTY_CLASS).min() >= 0.25


def test_empty_class_gets_nearly_all_weight_without_max_ratio():
    weights = compute_class_weights(effective_number, COUNTS_WITH_EMPTY_CLASS, max_ratio=None)
    assert weights.tolist() == pytest.approx([0.013] * 9 + [9.88], abs=0.005)


@given(BUILTIN_WEIGHTINGS, CLASS_COUNTS, MAX_RATIOS)
def test_weights_are_positive_with_mean_one(weighting, counts, max_ratio):
    weights = compute_class_weights(weighting, counts, max_ratio)
    assert weights.min() > 0
    assert weights.mean().item() == pytest.approx(1, rel=1e-5)


@given(BUILTIN_WEIGHTINGS, CLASS_COUNTS)
def test_weight_ratio_is_at_most_max_ratio(weighting, counts):
    weights = compute_class_weights(weighting, counts, max_ratio=30)
    assert weights.max() <= 30 * weights.min() * 1.0001


@given(BUILTIN_WEIGHTINGS, CLASS_COUNTS, MAX_RATIOS, st.randoms())
def test_weights_are_independent_of_class_order(weighting, counts, max_ratio, rng):
    permutation = rng.sample(range(len(counts)), len(counts))
    expected_weights = compute_class_weights(weighting, counts, max_ratio)[permutation]
    assert_close(
        compute_class_weights(weighting, counts[permutation], max_ratio), expected_weights, rtol=1e-5, atol=1e-12
    )


@pytest.mark.parametrize(
    ("weighting", "message"),
    [
        (lambda counts: counts * torch.nan, "returned nan"),
        (lambda counts: -counts, "returned -5"),
        (lambda counts: counts[:1], "for 2 classes"),
    ],
)
def test_invalid_result_of_a_weighting_is_rejected(weighting, message):
    with pytest.raises(SawtkError, match=message):
        compute_class_weights(weighting, torch.tensor([5, 3]))
