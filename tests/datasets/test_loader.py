import numpy as np
import pytest
import torch
import toy

from sawtk import collectives
from sawtk.errors import SawtkError
from sawtk.structures import View

VIEWS = {
    "labeled": View("labeled", "weak"),
    "weak": View("unlabeled", "weak"),
    "strong": View("unlabeled", "strong"),
    "strong2": View("unlabeled", "strong"),
    "balanced": View("balanced", "plain"),
}


def test_batch_is_independent_of_chunk_size_and_earlier_calls(source):
    expected = source.create_loader(7, VIEWS).get_batch(10**6 + 3)
    loader = source.create_loader(7, VIEWS)
    loader.chunk_steps = 3
    loader.get_batch(0)
    torch.testing.assert_close(loader.get_batch(10**6 + 3), expected, rtol=0, atol=0)


def test_views_with_different_names_are_augmented_independently(source):
    batch = source.create_loader(7, VIEWS).get_batch(0)
    assert not torch.equal(batch["strong"], batch["strong2"])


def test_batch_labels_match_the_labeled_images(source):
    batch = source.create_loader(7, {"labeled": View("labeled", "plain")}).get_batch(5)
    mean_colors = batch["labeled"].float().mean((1, 2))
    expected = (mean_colors[:, None] - torch.tensor(toy.CLASS_COLORS)).abs().sum(2).argmin(1)
    assert torch.equal(batch["labels"], expected)


def test_batch_indices_match_the_pool_images(source):
    batch = source.create_loader(7, {"weak": View("unlabeled", "plain")}).get_batch(5)
    np.testing.assert_array_equal(batch["weak"], source.splits.images[source.pool.rows[batch["indices"]]])


def test_batches_of_all_ranks_concatenate_to_the_global_batch(source, monkeypatch):
    expected = source.create_loader(7, VIEWS).get_batch(4)
    monkeypatch.setattr(collectives, "get_world_size", lambda: 4)
    rank_batches = []
    for rank in range(4):
        monkeypatch.setattr(collectives, "get_rank", lambda rank=rank: rank)
        rank_batches.append(source.create_loader(7, VIEWS).get_batch(4))
    actual = {name: torch.cat([batch[name] for batch in rank_batches]) for name in expected}
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_loader_rejects_a_batch_size_not_divisible_by_the_world_size(source, monkeypatch):
    monkeypatch.setattr(collectives, "get_world_size", lambda: 3)
    with pytest.raises(SawtkError, match="batch size is 8, expected a multiple of the 3 processes"):
        source.create_loader(7, VIEWS)
