import numpy as np
import pytest

from sawtk.datasets.samplers import sample_balanced, sample_shuffled

IMBALANCED_LABELS = np.array([1] * 97 + [0, 2, 2])


def test_sample_shuffled_returns_every_index_once_per_pass():
    passes = sample_shuffled(0, 11, np.arange(33)).reshape(3, 11)
    assert np.sort(passes).tolist() == [list(range(11))] * 3


def test_sample_shuffled_reorders_each_pass():
    passes = sample_shuffled(0, 11, np.arange(33)).reshape(3, 11)
    assert len({tuple(order) for order in passes}) == 3


def test_sample_balanced_samples_classes_uniformly():
    indices = sample_balanced(0, IMBALANCED_LABELS, np.arange(9000))
    assert np.bincount(IMBALANCED_LABELS[indices]) == pytest.approx([3000] * 3, rel=0.05)


def test_sample_balanced_reaches_every_image():
    assert set(sample_balanced(0, IMBALANCED_LABELS, np.arange(9000))) == set(range(100))
