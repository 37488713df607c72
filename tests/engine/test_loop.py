"""The inputs that `TrainLoop` passes to each step, and its actions at the end of an epoch or a stage."""

import math
import types
from unittest import mock

import pytest
import torch
import toy

from sawtk.checkpoints.format import read_checkpoint
from sawtk.datasets.loader import BatchLoader
from sawtk.errors import Interrupted


def test_learning_rate_follows_the_schedule(tmp_path):
    runner = toy.build_runner(tmp_path)
    loop = runner.train_loop
    learning_rates = toy.train_and_collect(runner, lambda _: float(loop.train_step.optimizer.param_groups[0]["lr"]))
    assert learning_rates == pytest.approx([0, 0.1, *(0.1 + 0.1 * math.cos(math.pi * i / 18) for i in range(18))])


def test_seed_is_unique_to_each_step_and_rank(tmp_path, monkeypatch):
    seeds = []
    for rank in (0, 1):
        monkeypatch.setattr("sawtk.engine.loop.collectives", types.SimpleNamespace(get_rank=lambda rank=rank: rank))
        seeds += toy.train_and_collect(toy.build_runner(tmp_path / str(rank)), lambda _: torch.initial_seed())
    assert len(set(seeds)) == 2 * 20


def test_epoch_loss_is_the_mean_over_its_steps(tmp_path):
    runner = toy.build_runner(tmp_path)
    step_losses = []
    runner.model.register_forward_hook(lambda model, batch, loss: step_losses.append(loss.detach()))
    runner.train()
    expected = torch.stack(step_losses).view(4, 5).mean(1).tolist()
    assert [record["loss"] for record in runner.build_run_record()["history"]] == pytest.approx(expected, rel=1e-5)


def test_seconds_per_step_includes_data_loading(tmp_path, monkeypatch):
    runner = toy.build_runner(tmp_path)
    clock = types.SimpleNamespace(seconds=0.0)
    get_batch = BatchLoader.get_batch

    def get_batch_with_delay(loader, step):
        clock.seconds += 10 * (step % 5 == 2)
        return get_batch(loader, step)

    monkeypatch.setattr(BatchLoader, "get_batch", get_batch_with_delay)
    monkeypatch.setattr("sawtk.engine.loop.time", types.SimpleNamespace(perf_counter=lambda: clock.seconds))
    runner.train()
    assert runner.build_run_record()["seconds_per_step"] == 2


def test_last_epoch_is_evaluated_and_saved_regardless_of_the_intervals(tmp_path):
    toy.build_runner(tmp_path, {"train_cfg.val_interval": 3, "default_hooks.checkpoint.interval": 3}).train()
    assert ["bacc" in record for record in read_checkpoint(tmp_path)["loop"]["history"]] == [False, False, True, True]


def test_predict_pool_preserves_batch_norm_statistics(tmp_path):
    runner, _ = toy.build_runner_and_batch(tmp_path)
    runner.train_loop.predict_pool(ema=False)
    assert runner.model.network.encoder.backbone[1].running_mean.tolist() == [0] * 8


def test_interrupted_predict_pool_restores_train_mode(tmp_path):
    runner, _ = toy.build_runner_and_batch(tmp_path)
    runner.train_loop.stop_request.raise_if_requested = mock.Mock(side_effect=Interrupted(15))
    # The traceback keeps the generators alive, so garbage collection cannot be what restores the mode.
    with pytest.raises(Interrupted) as _exception_info:
        runner.train_loop.predict_pool(ema=False)
    assert all(module.training for module in runner.model.network.modules())


def test_restart_preserves_stage_owner_buffers(tmp_path):
    crest = toy.build_runner(tmp_path, toy.get_balancer_overrides("CReST")).train().stage_owner
    assert (crest.picks >= 0).any()
    assert crest.exponent == 0.5


def test_next_stage_trains_on_the_promoted_images(tmp_path):
    runner = toy.build_runner(tmp_path, toy.get_balancer_overrides("CReST") | {"data.views.weak": []})
    source = runner.source
    crest = runner.model.stage_owner
    crest.promoted = lambda: torch.where(torch.arange(len(source.pool)) < crest.stages.index(crest.stage), 0, -1)
    rows_by_pixels = {image.tobytes(): row for row, image in enumerate(source.splits.images)}
    batch_rows = toy.train_and_collect(
        runner, lambda batch: [rows_by_pixels[image.tobytes()] for image in batch["labeled"].numpy()]
    )
    assert set().union(*batch_rows[:7]) == set(source.splits.labeled.rows)
    assert set().union(*batch_rows[7:]) == {*source.splits.labeled.rows, *source.pool.rows[:2]}


def test_loader_seed_is_unique_to_each_stage(tmp_path):
    runner = toy.build_runner(tmp_path, toy.get_balancer_overrides("CReST"))
    runner.source.create_loader = mock.Mock(wraps=runner.source.create_loader)
    runner.train()
    assert len({call.args[0] for call in runner.source.create_loader.call_args_list}) == 3


@pytest.fixture
def two_stage_runner(tmp_path):
    """A runner whose stages have 15 and 5 steps."""
    return toy.build_runner(tmp_path, {"model.balancers.crt": dict(type="CRT", share=0.25)})


def test_stage_length_is_that_of_the_current_stage(two_stage_runner):
    stage_lengths = toy.train_and_collect(two_stage_runner, lambda _: int(two_stage_runner.model.stage_length))
    assert stage_lengths == [15] * 15 + [5] * 5


def test_stage_without_the_base_loss_restarts_the_ema_warmup(two_stage_runner):
    update_counts = toy.train_and_collect(two_stage_runner, lambda _: int(two_stage_runner.model.ema.updates))
    assert update_counts == [*range(1, 16), *range(1, 6)]


def test_before_stage_receives_the_progress_at_the_stage_boundary(tmp_path):
    runner = toy.build_runner(tmp_path, {"model.balancers.method": dict(type="LabelShift", share=0.25)})
    progress_values = []
    runner.model.stage_owner.before_stage = lambda context: progress_values.append(context.progress)
    runner.train()
    assert progress_values == [0.25]


def test_count_predictions_returns_the_labeled_confusion_and_the_pool_counts(tmp_path):
    runner = toy.build_runner(tmp_path)
    last_class_model = torch.nn.Sequential(runner.model.network, torch.nn.Linear(4, 4))
    last_class_model[1].weight.data.zero_()
    last_class_model[1].bias.data = torch.arange(4.0)
    confusion, pool_counts = runner.train_loop.count_predictions(last_class_model)
    assert confusion.tolist() == [[0, 0, 0, count] for count in runner.info.labeled_counts]
    assert pool_counts.tolist() == [0, 0, 0, runner.info.pool_size]


@pytest.mark.parametrize(("teacher", "expected_label"), [("live", 1), ("ema", 2)])
def test_teacher_option_selects_the_network_that_makes_pseudo_labels(tmp_path, teacher, expected_label):
    runner, batch = toy.build_runner_and_batch(tmp_path, {"model.teacher": teacher})
    runner.model.network.heads["main"].bias.data[1] = 100
    runner.model.ema.network.heads["main"].bias.data[2] = 100
    runner.model(batch)
    assert runner.model.tally.table[batch["indices"]].unique().tolist() == [expected_label]
