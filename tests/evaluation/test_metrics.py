import numpy as np
import pytest
import toy

import sawtk
from sawtk.evaluation.metrics import compute_scores
from sawtk.registry import METRICS
from sawtk.structures import DataInfo


@pytest.fixture(scope="module")
def scores():
    """Class `b` is the head, `a` and `d` are medium, and `c` is the tail. `d` has no evaluation image."""
    info = DataInfo(("a", "b", "c", "d"), (5, 50, 1, 9), 0)
    return compute_scores(np.array([0, 0, 1, 1, 1, 1, 2, 2]), np.array([0, 1, 1, 1, 1, 1, 0, 3]), info)


def test_recall_is_none_for_a_class_without_images(scores):
    assert scores["recall"] == {"a": 50, "b": 100, "c": 0, "d": None}


def test_means_exclude_a_class_without_images(scores):
    expected = dict(bacc=50, acc=62.5, head=100, medium=50, tail=0)
    assert {key: scores[key] for key in expected} == expected


def test_geometric_mean_replaces_a_zero_recall(scores):
    assert scores["gm"] == pytest.approx(100 * (0.5 * 1 / 400) ** (1 / 3))


def test_confusion_lists_the_nonzero_entries(scores):
    assert scores["confusion"] == [[0, 0, 1], [0, 1, 1], [1, 1, 4], [2, 0, 1], [2, 3, 1]]


def test_custom_metric_is_in_the_record(tmp_path):
    METRICS.register_module("total", module=lambda confusion, info: {"total": confusion.sum()}, force=True)
    assert sawtk.train(toy.make_config({"val_evaluator": [dict(type="total")]}), tmp_path)["total"] == 43
