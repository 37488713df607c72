import numpy as np
import pytest
import torch

from sawtk.backbones.tile_pooling import TilePooling
from sawtk.datasets import Split
from sawtk.probes.attention import fit_attention

FEATURE_COUNT = 24


def make_bags(labels, seed):
    """Tile 0 of a bag of class k > 0 is shifted along feature k. Tile 1 of every bag is a larger outlier."""
    bags = torch.randn(len(labels), 40, FEATURE_COUNT, generator=torch.Generator().manual_seed(seed))
    for bag, label in zip(bags, labels, strict=True):
        bag[0, label] += 12 * (label > 0)
        bag[1, 0] += 14
    return bags


@pytest.mark.parametrize("class_count", [2, 4])
def test_attention_finds_the_tile_that_determines_the_class_in_new_bags(class_count):
    labels = np.arange(16 * class_count) % class_count
    pooling = TilePooling("attention", FEATURE_COUNT)
    fit_attention(pooling, Split(np.arange(len(labels)), labels), make_bags(labels, 0).__getitem__, [16, 8])
    new_bags = make_bags(labels[labels > 0], 1)
    assert [int(pooling.compute_attention_logits(bag).argmax()) for bag in new_bags] == [0] * len(new_bags)


def test_identical_tiles_give_uniform_attention():
    pooling = TilePooling("attention", FEATURE_COUNT)
    fit_attention(pooling, Split(np.arange(2), np.arange(2)), lambda _: torch.ones(1, FEATURE_COUNT), [FEATURE_COUNT])
    mean, pooled = pooling(torch.rand(5, FEATURE_COUNT)).chunk(2, 1)
    torch.testing.assert_close(pooled, mean)
