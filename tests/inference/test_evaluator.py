import pytest
import torch
import toy
from torch import nn

import sawtk
from sawtk.inference.evaluator import iter_row_outputs


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return toy.build_runner(tmp_path_factory.mktemp("run")).source


def test_iter_row_outputs_uses_eval_mode(source):
    rows = source.splits.labeled.rows
    (outputs,) = iter_row_outputs(nn.Dropout(1.0), source, rows)
    assert torch.equal(outputs, source.load_plain_inputs(rows))


@pytest.mark.parametrize("is_training", [True, False])
def test_iter_row_outputs_restores_the_mode_when_closed(source, is_training):
    model = nn.Identity().train(is_training)
    batches = iter_row_outputs(model, source, source.splits.labeled.rows)
    next(batches)
    batches.close()
    assert model.training == is_training


def test_evaluation_stays_at_chance_with_a_constant_ema(tmp_path):
    assert sawtk.train(toy.make_config({"model.ema": dict(decay=1, warmup=False)}), tmp_path)["bacc"] <= 50


def test_evaluation_improves_with_the_default_ema(tmp_path):
    assert sawtk.train(toy.make_config({"train_cfg.max_epochs": 12}), tmp_path)["bacc"] > 90
