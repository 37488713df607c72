import types

import numpy as np
import pytest
import torch
import toy

from sawtk.algorithms.training_stats import Losses
from sawtk.engine.epoch_record import build_epoch_record


@pytest.fixture(scope="module")
def record(tmp_path_factory):
    """The record of one step on six pool images. The fourth is masked, and the last is a labeled image."""
    algorithm = toy.build_runner(tmp_path_factory.mktemp("run")).model
    pool_size = algorithm.info.pool_size
    probs = torch.eye(4)[[0, 0, 1, 0, 1, 1]]
    step = types.SimpleNamespace(
        progress=algorithm.progress,
        indices=torch.tensor([0, 1, 2, 3, 4, pool_size - 1]),
        raw_probs=probs,
        targets=probs,
        mask=torch.tensor([1.0, 1, 1, 0, 1, 1]),
    )
    algorithm.tally.add_step(Losses(), step, pseudo_labeled=True)
    pool_labels = np.zeros(pool_size, int)
    pool_labels[4] = 1
    return build_epoch_record(algorithm, pool_labels, None)


def test_pseudo_label_counts_include_masked_and_labeled_images(record):
    assert record["pseudo_label_counts"] == [3, 3, 0, 0]


def test_precision_excludes_masked_and_labeled_images(record):
    assert record["pseudo_label_precision"] == [100, 50, None, None]


def test_recall_counts_masked_images_as_misses(record):
    assert record["pseudo_label_recall"] == [50, 100, None, None]
