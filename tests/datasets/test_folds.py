import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sawtk.datasets.dataset import Split, Splits
from sawtk.datasets.folds import NO_FOLD, assign_folds, exclude_groups, hold_out_images, merge_group_ids

FOLD_COUNT = 5


@st.composite
def generate_labels_and_group_ids(draw):
    pairs = draw(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), min_size=2, max_size=60))
    return [np.unique(column, return_inverse=True)[1] for column in zip(*pairs, strict=True)]


@given(generate_labels_and_group_ids(), st.integers(0, 9))
def test_assign_folds_never_splits_a_group(columns, seed):
    labels, group_ids = columns
    folds = assign_folds(labels, group_ids, FOLD_COUNT, seed)
    assert all(len(set(folds[group_ids == group_id])) == 1 for group_id in group_ids)


@given(generate_labels_and_group_ids(), st.integers(0, 9))
def test_assign_folds_leaves_every_class_in_each_training_split(columns, seed):
    labels, group_ids = columns
    folds = assign_folds(labels, group_ids, FOLD_COUNT, seed)
    assert all(set(labels[folds != fold]) == set(labels) for fold in range(FOLD_COUNT))


def test_assign_folds_stratifies_by_class():
    labels = np.repeat([0, 1, 2], [50, 5, 1])
    folds = assign_folds(labels, np.arange(56), FOLD_COUNT, 0)
    assert [np.bincount(labels[folds == fold]).tolist() for fold in range(FOLD_COUNT)] == [[10, 1]] * FOLD_COUNT


def test_assign_folds_never_holds_out_the_only_image_of_a_class():
    assert assign_folds(np.repeat([0, 1], [10, 1]), np.arange(11), FOLD_COUNT, 0)[-1] == NO_FOLD


def test_merge_group_ids_merges_transitively():
    assert merge_group_ids(np.array([0, 0, 1, 2, 2, 3]), [(1, 3), (5, 4)]).tolist() == [0, 0, 1, 0, 0, 0]


@pytest.mark.parametrize(("excluded_groups", "expected"), [(["a", None], [False, True, True]), ([None], [True] * 3)])
def test_exclude_groups_retains_images_without_a_group(excluded_groups, expected):
    assert exclude_groups(["a", None, "b"], excluded_groups).tolist() == expected


def make_splits(labels, groups):
    """Return splits in which the images with `labels` are followed by the pool, and `groups` covers both."""
    all_images = Split(np.arange(len(groups)), np.array(labels + [-1] * (len(groups) - len(labels))))
    labeled = all_images[: len(labels)]
    return Splits(("a", "b"), [], labeled, all_images[len(labels) :], all_images[:0], "", "", groups=groups)


def test_hold_out_images_moves_images_to_validation():
    splits = hold_out_images(make_splits([0, 1, 0, 1], [None] * 4), np.arange(4) >= 2)
    assert splits.labeled.rows.tolist() == [0, 1]
    assert splits.val.rows.tolist() == [2, 3]


def test_hold_out_images_removes_their_groups_from_the_pool():
    splits = hold_out_images(make_splits([0, 1, 0, 1], list("aabbabc")), np.arange(4) >= 2)
    assert splits.unlabeled.rows.tolist() == [4, 6]


def test_hold_out_images_removes_near_duplicates_and_their_groups_from_the_pool():
    splits = make_splits([0, 1, 1], [None, None, None, "x", "x", None, None])
    assert hold_out_images(splits, np.arange(3) == 2, np.array([[2, 3], [0, 5]])).unlabeled.rows.tolist() == [5, 6]
