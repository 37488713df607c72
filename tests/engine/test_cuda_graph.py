"""`CapturedStep`. Its control flow is tested with fake backends, and real CUDA graphs are tested on a GPU."""

import contextlib

import pytest
import torch
import toy

import sawtk
from sawtk.engine.cuda_graph import VERIFIED_STEPS, WARMUP_STEPS, CapturedStep

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA_OVERRIDES = {"env_cfg.device": "cuda", "log_level": "INFO"}


class FakeBackend:
    """Replays by calling the step function again, which is equivalent to a correct graph."""

    forbid_host_sync = contextlib.nullcontext

    def run_on_stream(self, step_fn):
        step_fn()

    def capture_graph(self, step_fn):
        return step_fn


class EmptyGraphBackend(FakeBackend):
    def capture_graph(self, step_fn):
        return lambda: None


class FailingBackend(FakeBackend):
    def capture_graph(self, step_fn):
        raise RuntimeError("operation not permitted when stream is capturing")


@pytest.fixture(scope="module")
def eager_work_dir(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("eager")
    sawtk.train(toy.make_config(toy.get_balancer_overrides("ABC")), work_dir)
    return work_dir


@pytest.mark.parametrize(
    ("backend_class", "expected_message"),
    [
        (FakeBackend, "replays matched"),
        (EmptyGraphBackend, "a replay differed"),
        (FailingBackend, "cannot be captured"),
    ],
)
def test_run_equals_the_eager_run_for_each_capture_outcome(
    eager_work_dir, tmp_path, capfd, backend_class, expected_message
):
    runner = toy.build_runner(tmp_path, toy.get_balancer_overrides("ABC") | {"log_level": "INFO"})
    options = runner.config.optim_wrapper
    runner.train_loop.build_train_step = lambda _: CapturedStep(runner.model, options, backend_class(), runner.logger)
    runner.train()
    assert expected_message in capfd.readouterr().out
    toy.assert_same_run(eager_work_dir, tmp_path)


@pytest.mark.parametrize("adapter_name", toy.ADAPTER_NAMES)
def test_captured_run_with_an_adapter_equals_the_eager_run(tmp_path, adapter_name):
    sawtk.train(toy.make_config(toy.get_adapter_overrides(adapter_name)), tmp_path / "eager")
    runner = toy.build_runner(tmp_path / "captured", toy.get_adapter_overrides(adapter_name))
    options = runner.config.optim_wrapper
    runner.train_loop.build_train_step = lambda _: CapturedStep(runner.model, options, FakeBackend(), runner.logger)
    runner.train()
    assert runner.train_loop.train_step.replay_fn is not None
    toy.assert_same_run(tmp_path / "eager", tmp_path / "captured")


@needs_cuda
@pytest.mark.parametrize("adapter_name", toy.ADAPTER_NAMES)
def test_cuda_replays_with_an_adapter_match_eager_steps(tmp_path, capfd, adapter_name):
    sawtk.train(toy.make_config(CUDA_OVERRIDES | toy.get_adapter_overrides(adapter_name)), tmp_path)
    assert "replays matched" in capfd.readouterr().out


@needs_cuda
@pytest.mark.parametrize("method", toy.ALL_METHOD_OVERRIDES)
def test_cuda_replays_match_eager_steps(tmp_path, capfd, method):
    overrides = CUDA_OVERRIDES | toy.ALL_METHOD_OVERRIDES[method] | {"train_cfg.iters_per_epoch": 20}
    sawtk.train(toy.make_config(overrides), tmp_path)
    log = capfd.readouterr().out
    assert "replays matched" in log
    assert "without a CUDA graph" not in log


def run_step(runner, batch_index=8, lr_factor=0, seed=0):
    """Run one training step, and return its labeled loss. The default `lr_factor` leaves the weights unchanged."""
    loop = runner.train_loop
    runner.model.tally.reset_epoch()
    loop.train_step.set_schedule(0, lr_factor, seed)
    loop.train_step(loop.loader.get_batch(batch_index))
    return runner.model.tally.get_means()["loss_labeled"]


@pytest.fixture
def captured_runner(tmp_path):
    """A runner whose next step is a replay of a CUDA graph."""
    overrides = CUDA_OVERRIDES | {"optim_wrapper.optimizer": dict(type="SGD", momentum=0, weight_decay=0)}
    runner, _ = toy.build_runner_and_batch(tmp_path, overrides)
    for batch_index in range(WARMUP_STEPS + VERIFIED_STEPS + 2):
        run_step(runner, batch_index, lr_factor=1)
    assert runner.train_loop.train_step.replay_fn is not None
    return runner


@needs_cuda
@pytest.mark.parametrize(("lr_factor", "expected_change"), [(0, False), (1, True)])
def test_cuda_replay_reads_the_learning_rate(captured_runner, lr_factor, expected_change):
    weight = captured_runner.model.network.heads["main"].weight
    initial_weight = weight.detach().clone()
    run_step(captured_runner, lr_factor=lr_factor)
    assert (not weight.equal(initial_weight)) == expected_change


@needs_cuda
def test_cuda_replay_is_repeatable(captured_runner):
    assert run_step(captured_runner) == pytest.approx(run_step(captured_runner))


@needs_cuda
def test_cuda_replay_reads_the_batch(captured_runner):
    assert run_step(captured_runner, batch_index=8) != pytest.approx(run_step(captured_runner, batch_index=9))


@needs_cuda
def test_cuda_replay_reads_the_seed(captured_runner):
    assert run_step(captured_runner, seed=0) != pytest.approx(run_step(captured_runner, seed=1))


@needs_cuda
def test_cuda_replay_reads_the_class_weights(captured_runner):
    initial_loss = run_step(captured_runner)
    captured_runner.model.labeled_weights.mul_(2)
    assert run_step(captured_runner) == pytest.approx(2 * initial_loss, rel=1e-4)


@needs_cuda
def test_cuda_resumed_run_reaches_the_uninterrupted_loss(tmp_path):
    config = toy.make_config(CUDA_OVERRIDES | {"optim_wrapper.optimizer": dict(type="SGD", lr=0.05)})
    expected_loss = sawtk.train(config, tmp_path / "uninterrupted")["loss"]
    toy.train_until_signal(config, tmp_path / "resumed", "after_train_iter 8 TERM 0")
    assert sawtk.train(config, tmp_path / "resumed", resume=True)["loss"] == pytest.approx(expected_loss, rel=0.02)
