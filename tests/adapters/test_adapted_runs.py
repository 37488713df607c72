"""Whole runs with `model.adapter`. The tests of two processes and of the captured step cover adapters too."""

import numpy as np
import pytest
import timm
import torch
import toy
from torch.testing import assert_close

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.runtime.compilation import compile_for_training

IMAGES = toy.make_images([0, 1, 2, 3])


def predict_probabilities(work_dir):
    return sawtk.load(work_dir, "cpu", precision="float32").predict_proba(IMAGES)


@pytest.fixture(scope="module", params=toy.ADAPTER_NAMES)
def overrides(request):
    return toy.get_adapter_overrides(request.param)


@pytest.fixture(scope="module")
def finished_runner(tmp_path_factory, overrides):
    runner = toy.build_runner(tmp_path_factory.mktemp("adapted"), overrides)
    runner.train()
    return runner


@pytest.fixture(scope="module")
def unmerged_probs(finished_runner):
    return finished_runner.model.ema.network(torch.from_numpy(IMAGES)).softmax(1).numpy()


@pytest.mark.parametrize("method_name", [*toy.ALGORITHM_NAMES, "CRT", "CReST"])
def test_method_changes_exactly_the_trainable_parameters(tmp_path, overrides, method_name):
    short_run_overrides = {"train_cfg": dict(max_epochs=1, iters_per_epoch=6)}
    runner = toy.build_runner(tmp_path, overrides | toy.ALL_METHOD_OVERRIDES[method_name] | short_run_overrides)
    last_restart_index = 2 if method_name == "CReST" else 0
    initial_parameters = dict(runner.build_algorithm(last_restart_index).network.encoder.named_parameters())
    ema_parameters = dict(runner.train().ema.network.encoder.named_parameters())
    changed_names = [
        name for name, parameter in ema_parameters.items() if not parameter.equal(initial_parameters[name])
    ]
    assert changed_names == [name for name, parameter in initial_parameters.items() if parameter.requires_grad]
    assert 0 < len(changed_names) < len(initial_parameters)


def test_ema_shares_exactly_the_constant_parameters(finished_runner):
    algorithm = finished_runner.model
    pairs = zip(algorithm.network.parameters(), algorithm.ema.network.parameters(), strict=True)
    assert all((live is averaged) != live.requires_grad for live, averaged in pairs)


def test_classifier_has_the_modules_of_a_plain_backbone(finished_runner, overrides, tmp_path):
    plain_classifier = toy.build_runner(tmp_path, overrides | {"model.adapter": None}).model.build_classifier()
    classifier = finished_runner.model.build_classifier()
    assert list(map(type, classifier.modules())) == list(map(type, plain_classifier.modules()))


def test_loaded_checkpoint_agrees_with_the_unmerged_model(finished_runner, unmerged_probs):
    np.testing.assert_allclose(predict_probabilities(finished_runner.work_dir), unmerged_probs, atol=1e-5)


def test_onnx_file_agrees_with_the_unmerged_model(finished_runner, unmerged_probs, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    sawtk.export(finished_runner.work_dir, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    np.testing.assert_allclose(session.run(None, {session.get_inputs()[0].name: IMAGES})[0], unmerged_probs, atol=1e-4)


@pytest.mark.parametrize("balancer_name", ["CRT", "CReST"])
def test_resumed_run_with_stages_is_bit_identical(tmp_path, overrides, balancer_name):
    config = toy.make_config(overrides | toy.get_balancer_overrides(balancer_name))
    sawtk.train(config, tmp_path / "uninterrupted")
    toy.train_until_signal(config, tmp_path / "resumed", "after_train_iter 8 TERM 0")
    sawtk.train(config, tmp_path / "resumed", resume=True)
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_resume_without_the_weights_file_is_bit_identical(tmp_path):
    overrides = toy.get_adapter_overrides("LoRA")
    weights_path = tmp_path / "weights.pth"
    model = timm.create_model("test_vit", img_size=8, **overrides["model.backbone"]["options"])
    torch.save(model.state_dict(), weights_path)
    config = toy.make_config(overrides | {"model.backbone.weights": str(weights_path)})
    sawtk.train(config, tmp_path / "uninterrupted")
    toy.train_until_signal(config, tmp_path / "resumed", "after_train_iter 8 TERM 0")
    weights_path.unlink()
    sawtk.train(config, tmp_path / "resumed", resume=True)
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


@pytest.mark.parametrize(("has_source_adapter", "has_target_adapter"), [(True, False), (False, True), (True, True)])
def test_load_from_reproduces_the_source_model(tmp_path, overrides, has_source_adapter, has_target_adapter):
    configs = {True: toy.make_config(overrides), False: toy.make_config(overrides | {"model.adapter": None})}
    sawtk.train(configs[has_source_adapter], tmp_path / "source", overrides={"train_cfg.max_epochs": 1})
    constant_overrides = {"optim_wrapper.optimizer.lr": 1e-12, "model.ema": dict(decay=1.0, warmup=False)}
    target_overrides = constant_overrides | {"load_from": tmp_path / "source", "train_cfg.max_epochs": 1}
    sawtk.train(configs[has_target_adapter], tmp_path / "target", overrides=target_overrides)
    expected = predict_probabilities(tmp_path / "source")
    np.testing.assert_allclose(predict_probabilities(tmp_path / "target"), expected, atol=1e-5)


def test_compiled_run_equals_the_eager_run(finished_runner, overrides, tmp_path):
    runner = toy.build_runner(tmp_path, overrides)
    graphs = []
    torch.compiler.reset()
    compile_for_training(runner.model.network.encoder, runner.logger, lambda graph, _: graphs.append(graph) or graph)
    assert_close(runner.train().state_dict(), finished_runner.model.state_dict(), rtol=0, atol=0)
    assert len(graphs) == 2  # One with gradient and one without.


def test_checkpoint_stores_the_defaults_of_the_adapter(finished_runner):
    assert read_checkpoint(finished_runner.work_dir)["config"]["model"]["adapter"] in (
        dict(type="LoRA", rank=8, last_blocks=None, alpha=None),
        dict(type="LastStages", count=2, update_statistics=True),
    )


@pytest.mark.parametrize(
    ("invalid_overrides", "expected_message"),
    [
        ({"model.frozen": True}, "model.frozen=True trains only the heads, but model.adapter="),
        ({"model.adapter.rank": 0}, "LoRA.rank must be an integer of at least 1"),
        ({"model.adapter.type": "Lora"}, "LoRA"),
        ({"optim_wrapper.layer_decay": 0}, "layer_decay must be a number above 0 and at most 1"),
        ({"optim_wrapper.backbone_lr_scale": "fast"}, "must be a number of at least 0 or 'auto'"),
    ],
)
def test_invalid_config_is_rejected(tmp_path, invalid_overrides, expected_message):
    with pytest.raises(sawtk.SawtkError, match=expected_message):
        toy.build_runner(tmp_path, toy.get_adapter_overrides("LoRA") | invalid_overrides)
