import pytest
import torch
from torch.testing import assert_close

from sawtk.algorithms.mixup import apply_mixup, interleave_batches


@pytest.fixture(scope="module")
def mixed_batches():
    """Twenty results of mixing one-hot targets, with inputs that are nine times the targets."""
    return [apply_mixup(list((9 * torch.eye(6)).split([2, 4])), [torch.eye(6)], 0.75) for _ in range(20)]


def test_apply_mixup_mixes_inputs_and_targets_with_the_same_weights(mixed_batches):
    for inputs, targets in mixed_batches:
        assert_close(inputs, 9 * targets)


def test_apply_mixup_gives_the_original_row_at_least_half_the_weight(mixed_batches):
    assert all(targets.diagonal().min() >= 0.5 for _, targets in mixed_batches)


def test_apply_mixup_pairs_rows_by_a_permutation(mixed_batches):
    for _, targets in mixed_batches:
        assert_close(targets.sum(0), torch.ones(6))


def test_interleave_batches_swaps_one_slice_of_each_batch_with_the_first():
    batches = interleave_batches(torch.arange(14).split([4, 5, 5]))
    assert [batch.tolist() for batch in batches] == [[0, 5, 11, 12], [4, 1, 6, 7, 8], [9, 10, 2, 3, 13]]


def test_interleave_batches_is_its_own_inverse():
    batches = list(torch.arange(14).split([4, 5, 5]))
    assert_close(interleave_batches(interleave_batches(batches)), batches)
