"""`load_from` with a negligible learning rate must reproduce the model that it loads."""

import numpy as np
import pytest
import torch
import toy

import sawtk
from sawtk.algorithms import FixMatch
from sawtk.engine.initial_weights import load_initial_weights
from sawtk.models import HeadSpec

NEGLIGIBLE_LR_OVERRIDES = {"optim_wrapper.optimizer.lr": 1e-12, "model.backbone.noisy": False}
IMAGES = toy.make_images([0, 1, 2, 3])


def predict_probabilities(work_dir):
    return sawtk.load(work_dir, "cpu", precision="float32").predict_proba(IMAGES)


@pytest.mark.parametrize(
    ("source_overrides", "target_overrides"),
    [
        pytest.param(
            toy.get_balancer_overrides("PostHocAdjustment"),
            toy.get_balancer_overrides("PostHocAdjustment"),
            id="test-time offset",
        ),
        pytest.param(toy.get_balancer_overrides("ABC"), toy.get_balancer_overrides("ABC"), id="same heads"),
        pytest.param(toy.get_balancer_overrides("ABC"), {}, id="fewer heads"),
        pytest.param({}, toy.get_balancer_overrides("ABC"), id="more heads"),
        pytest.param({"model.frozen": True}, {}, id="frozen to trainable"),
        pytest.param({}, {"model.frozen": True}, id="trainable to frozen"),
    ],
)
def test_load_from_reproduces_the_source_model(tmp_path, source_overrides, target_overrides):
    sawtk.train(toy.make_config(source_overrides | {"model.backbone.noisy": False}), tmp_path / "source")
    target_config = toy.make_config(target_overrides | NEGLIGIBLE_LR_OVERRIDES | {"load_from": tmp_path / "source"})
    sawtk.train(target_config, tmp_path / "target")
    expected = predict_probabilities(tmp_path / "source")
    np.testing.assert_allclose(predict_probabilities(tmp_path / "target"), expected, atol=1e-5)


def test_load_from_copies_the_ema_weights_into_the_live_network(tmp_path):
    sawtk.train(toy.make_config(), tmp_path / "source")
    overrides = {"load_from": tmp_path / "source/latest.pth", "optim_wrapper.optimizer.lr": 1e-9}
    sawtk.train(toy.make_config(overrides), tmp_path / "target")
    source_tensors, target_tensors = (toy.read_run_state(tmp_path / name)[0] for name in ("source", "target"))
    for key in ("network.encoder.backbone.0.weight", "network.heads.main.weight"):
        torch.testing.assert_close(target_tensors[key], source_tensors[f"ema.{key}"])


def test_load_from_reproduces_the_recall_of_a_model_with_batch_norm(tmp_path):
    expected_recall = sawtk.train(toy.make_config(), tmp_path / "source")["recall"]
    overrides = {"load_from": tmp_path / "source", "optim_wrapper.optimizer.lr": 1e-9, "model.ema.warmup": False}
    assert sawtk.train(toy.make_config(overrides), tmp_path / "target")["history"][0]["recall"] == expected_recall


def test_resume_keeps_the_feature_normalization_of_load_from(tmp_path):
    sawtk.train(toy.make_config({"model.frozen": True, "model.backbone.noisy": False}), tmp_path / "source")
    target_config = toy.make_config(NEGLIGIBLE_LR_OVERRIDES | {"load_from": tmp_path / "source"})
    sawtk.train(target_config, tmp_path / "target")
    sawtk.train(target_config, tmp_path / "target", resume=True, overrides={"train_cfg.max_epochs": 5})
    expected = predict_probabilities(tmp_path / "source")
    np.testing.assert_allclose(predict_probabilities(tmp_path / "target"), expected, atol=1e-5)


def test_load_from_keeps_the_initialization_of_a_new_projection_head(tmp_path, finished_run, monkeypatch):
    monkeypatch.setattr(FixMatch, "heads", (HeadSpec("projector", 5),))
    algorithm = toy.build_runner(tmp_path).model
    expected = algorithm.network.heads["projector"].weight.detach().clone()
    load_initial_weights(algorithm, str(finished_run))
    assert algorithm.network.heads["projector"].weight.equal(expected)
