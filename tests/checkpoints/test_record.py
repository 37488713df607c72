import pytest

from sawtk.checkpoints.record import summarize_history


@pytest.fixture
def history():
    return [dict(bacc=bacc, gm=0, acc=0, stage="main", seconds_per_step=1) for bacc in [99] + [10] * 19 + [30]]


def test_headline_is_the_mean_of_the_last_evaluations(history):
    assert summarize_history(history, 20)["headline"]["bacc"] == 11


def test_headline_excludes_earlier_stages(history):
    assert summarize_history([*history, history[1] | {"stage": "classifier"}], 20)["headline"]["bacc"] == 10


def test_summary_has_the_last_evaluation_if_the_last_epoch_has_none(history):
    assert summarize_history([*history, dict(seconds_per_step=9)], 20)["bacc"] == 30


def test_summary_has_the_median_step_duration(history):
    assert summarize_history([*history, dict(seconds_per_step=9)], 20)["seconds_per_step"] == 1
