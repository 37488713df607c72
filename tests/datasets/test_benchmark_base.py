import numpy as np
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

from sawtk.datasets.long_tail import ClassDistribution
from sawtk.errors import SawtkError

DISTRIBUTIONS = st.fixed_dictionaries(
    dict(
        head=st.integers(10, 40),
        ratio=st.floats(1, 10),
        shape=st.sampled_from(["long_tail", "uniform", "reversed", "middle", "head_tail"]),
    )
)
SPLIT_OPTIONS = st.fixed_dictionaries(
    dict(
        labeled=DISTRIBUTIONS,
        unlabeled=DISTRIBUTIONS,
        split_seed=st.none() | st.integers(0, 99),
        evaluate_on=st.sampled_from(["dev", "test"]),
    )
)


def load_splits(**options):
    return toy.Toy(**{"labeled": dict(head=20, ratio=10), "unlabeled": dict(head=30)} | options).load()


@settings(max_examples=40)
@given(SPLIT_OPTIONS)
def test_splits_have_the_configured_class_counts(options):
    splits = load_splits(**options)
    expected_val_counts = [10] * 4 if options["evaluate_on"] == "dev" else [11, 11, 11, 10]
    assert splits.counts == ClassDistribution(**options["labeled"]).compute_counts(4)
    assert np.bincount(splits.unlabeled.labels).tolist() == ClassDistribution(**options["unlabeled"]).compute_counts(4)
    assert np.bincount(splits.val.labels).tolist() == expected_val_counts


@settings(max_examples=40)
@given(SPLIT_OPTIONS)
def test_splits_are_disjoint(options):
    splits = load_splits(**options)
    rows = (splits.labeled + splits.unlabeled + splits.val).rows
    assert len({image.tobytes() for image in splits.images[rows]}) == len(rows)


@settings(max_examples=40)
@given(SPLIT_OPTIONS)
def test_labels_match_their_images(options):
    splits = load_splits(**options)
    all_images = splits.labeled + splits.unlabeled + splits.val
    mean_colors = splits.images[all_images.rows].mean((1, 2))
    expected = np.abs(mean_colors[:, None] - toy.CLASS_COLORS).sum(2).argmin(1)
    np.testing.assert_array_equal(all_images.labels, expected)


def test_equal_split_seeds_select_the_same_images():
    assert load_splits(split_seed=0).digest == load_splits(split_seed=0).digest


def test_different_split_seeds_select_different_images():
    assert len({load_splits(split_seed=seed).digest for seed in (None, 0, 1)}) == 3


def test_class_seed_permutes_the_class_counts():
    permuted_counts = load_splits(class_seed=1).counts
    assert sorted(permuted_counts, reverse=True) == load_splits().counts != permuted_counts


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(unlabeled=dict(head=81)), "requires 101 images of class 'red', which has 100"),
        (dict(labeled=dict(head=5, ratio=10)), "No labeled image has the class 'yellow'"),
        (dict(unlabeled=dict(head=80), evaluate_on="dev"), "no dev image of class 'red'"),
    ],
)
def test_load_rejects_an_infeasible_split(options, message):
    with pytest.raises(SawtkError, match=message):
        load_splits(**options)
