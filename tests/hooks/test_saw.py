import copy
import dataclasses

import numpy as np
import pytest
import torch
import toy

from sawtk.errors import SawtkError
from sawtk.registry import WEIGHTINGS

INVERSE_OVERRIDES = {"default_hooks.saw": dict(weighting=dict(type="inverse_frequency"), max_ratio=None)}
TABLE_OVERRIDES = INVERSE_OVERRIDES | {"default_hooks.saw.count": "table", "train_cfg.max_epochs": 1}


def assert_inverse_weights(weights, counts):
    inverse_counts = 1 / np.maximum(counts, 1)
    np.testing.assert_allclose(weights, inverse_counts / inverse_counts.mean(), rtol=1e-5)


@pytest.fixture(scope="module", params=["pass", "ema_pass"])
def trained_runner(request, tmp_path_factory):
    overrides = INVERSE_OVERRIDES | {"default_hooks.saw.count": request.param, "model.ema.warmup": False}
    runner = toy.build_runner(tmp_path_factory.mktemp("run"), overrides)
    runner.train()
    return runner


@pytest.fixture(scope="module")
def pool_counts(trained_runner):
    """The class counts of the predictions on the pool, by the network that the hook's `count` option selects."""
    algorithm = trained_runner.model
    source = trained_runner.source
    uses_ema = trained_runner.config.default_hooks["saw"]["count"] == "ema_pass"
    network = copy.deepcopy(algorithm.ema.network if uses_ema else algorithm.network).eval()
    return np.bincount(network(source.load_plain_inputs(source.pool.rows)).argmax(1), minlength=4).tolist()


def test_unlabeled_weights_follow_the_pool_predictions(trained_runner, pool_counts):
    assert_inverse_weights(trained_runner.model.unlabeled_weights, pool_counts)


def test_record_holds_the_counts_of_the_pool_predictions(trained_runner, pool_counts):
    assert trained_runner.build_run_record()["pseudo_label_counts"] == pool_counts


def test_labeled_weights_follow_the_labeled_counts(trained_runner):
    assert_inverse_weights(trained_runner.model.labeled_weights, [4, 20, 9, 2])


def test_pool_pass_restores_train_mode(trained_runner):
    assert trained_runner.model.network.encoder.backbone[1].training


def test_unlabeled_weights_are_uniform_in_the_first_epoch(tmp_path):
    runner = toy.build_runner(tmp_path, TABLE_OVERRIDES)
    assert toy.train_and_collect(runner, lambda _: runner.model.unlabeled_weights.tolist()) == [[1] * 4] * 5


def test_table_counts_only_the_sampled_images(tmp_path):
    runner = toy.build_runner(tmp_path, TABLE_OVERRIDES)
    runner.train()
    assert sum(runner.build_run_record()["pseudo_label_counts"]) == 5 * 12 < runner.info.pool_size


@pytest.mark.parametrize("count_source", ["pass", "ema_pass", "table"])
@pytest.mark.parametrize("balancer", ["Adsh", "CReST", "CRT"])
def test_recorded_weights_follow_the_recorded_counts(tmp_path, balancer, count_source):
    overrides = {"default_hooks.saw.count": count_source, "model.ema.warmup": False}
    runner = toy.build_runner(tmp_path, INVERSE_OVERRIDES | toy.get_balancer_overrides(balancer) | overrides)
    runner.train()
    for record in runner.build_run_record()["history"]:
        assert_inverse_weights(record["unlabeled_weights"], record["pseudo_label_counts"])


def test_max_ratio_bounds_the_weights_of_both_losses(tmp_path):
    algorithm = toy.build_runner(tmp_path, {"default_hooks.saw.max_ratio": 1.1}).train()
    for weights in (algorithm.labeled_weights, algorithm.unlabeled_weights):
        assert float(weights.max() / weights.min()) == pytest.approx(1.1)


def test_pool_labels_affect_only_the_record(tmp_path):
    labeled_pool_runner = toy.build_runner(tmp_path / "labeled_pool")
    unlabeled_pool_runner = toy.build_runner(tmp_path / "unlabeled_pool")
    splits = unlabeled_pool_runner.source.splits
    pool_without_labels = type(splits.unlabeled)(splits.unlabeled.rows, np.full_like(splits.unlabeled.labels, -1))
    unlabeled_pool_runner.source.splits = dataclasses.replace(splits, unlabeled=pool_without_labels)
    expected_state = labeled_pool_runner.train().state_dict()
    torch.testing.assert_close(unlabeled_pool_runner.train().state_dict(), expected_state, rtol=0, atol=0)
    assert "pseudo_label_precision" in labeled_pool_runner.build_run_record()
    assert "pseudo_label_precision" not in unlabeled_pool_runner.build_run_record()


def test_custom_hook_applies_labeled_weighting_to_the_labeled_loss_only(tmp_path):
    hook_config = dict(type="SAWHook", labeled_weighting=dict(type="uniform"))
    algorithm = toy.build_runner(tmp_path, {"default_hooks.saw": None, "custom_hooks": [hook_config]}).train()
    assert algorithm.labeled_weights.tolist() == [1] * 4
    assert algorithm.unlabeled_weights.tolist() != [1] * 4


def test_invalid_weighting_fails_before_the_first_step(tmp_path):
    WEIGHTINGS.register_module("negative", module=lambda counts: -counts, force=True)
    runner = toy.build_runner(tmp_path, {"default_hooks.saw.weighting.type": "negative"})
    with pytest.raises(SawtkError, match="finite, positive"):
        runner.train()
    assert runner.iter == 0


def test_damping_keeps_a_part_of_the_previous_weights(tmp_path):
    runner = toy.build_runner(tmp_path, INVERSE_OVERRIDES | {"default_hooks.saw.damping": 0.5})
    runner.train()
    *_, previous_epoch, last_epoch = runner.train_loop.state.history
    counts = np.maximum(last_epoch["pseudo_label_counts"], 1)
    assert_inverse_weights(last_epoch["unlabeled_weights"], 1e3 * np.sqrt(counts / previous_epoch["unlabeled_weights"]))
