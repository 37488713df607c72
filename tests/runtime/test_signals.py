import os
import runpy
import signal
import sys

import pytest
import toy
from mmengine.hooks import Hook

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.errors import Interrupted


@pytest.fixture
def set_handler():
    previous_handlers = {}
    yield lambda signum, handler: previous_handlers.setdefault(signum, signal.signal(signum, handler))
    for signum, handler in previous_handlers.items():
        signal.signal(signum, handler)


def get_saved_step(work_dir):
    return read_checkpoint(work_dir)["loop"]["steps"]


@pytest.mark.parametrize("signal_name", ["HUP", "USR1", "USR2", "XCPU"])
def test_stop_signal_saves_the_current_step(cli, tmp_path, monkeypatch, set_handler, signal_name):
    set_handler(signal.Signals[f"SIG{signal_name}"], signal.SIG_DFL)
    monkeypatch.setenv("SEND_SIGNAL", f"after_train_iter 6 {signal_name} 0")
    exit_status = cli("train", toy.write_config_file(tmp_path), "--work-dir", tmp_path / "run")[0]
    assert exit_status == 128 + signal.Signals[f"SIG{signal_name}"]
    assert get_saved_step(tmp_path / "run") == 7


def test_ignored_sighup_does_not_stop_the_run(tmp_path, monkeypatch, set_handler):
    set_handler(signal.SIGHUP, signal.SIG_IGN)
    monkeypatch.setenv("SEND_SIGNAL", "after_train_iter 6 HUP 0")
    assert sawtk.train(toy.make_config(), tmp_path)["steps"] == 20


def test_previous_handler_runs_after_the_save(tmp_path, set_handler):
    saved_steps = []
    set_handler(signal.SIGUSR2, lambda *_: saved_steps.append(get_saved_step(tmp_path)))
    toy.train_until_signal(toy.make_config(), tmp_path, "after_train_iter 6 USR2 0")
    assert saved_steps == [7]


def test_signal_during_the_last_save_reaches_the_caller(tmp_path):
    class LastEpochSignalHook(Hook):
        def after_record(self, runner, record):
            if runner.epoch == runner.max_epochs:
                signal.raise_signal(signal.SIGTERM)

    runner = toy.build_runner(tmp_path)
    runner.register_hook(LastEpochSignalHook())
    with pytest.raises(Interrupted):
        runner.train()


@pytest.mark.parametrize("open_stream", [os.openpty, os.pipe])
def test_writing_to_a_closed_terminal_or_pipe_does_not_prevent_the_save(tmp_path, capfd, set_handler, open_stream):
    reader, writer = open_stream()

    class HangupHook(Hook):
        def after_train_iter(self, runner, **_):
            if runner.iter == 6:
                os.dup2(writer, 1)  # capfd restores the descriptor.
                os.close(writer)
                os.close(reader)
                signal.raise_signal(signal.SIGHUP)

        def before_stop(self, runner):
            os.write(1, b"stopping\n")

    set_handler(signal.SIGHUP, signal.SIG_DFL)
    runner = toy.build_runner(tmp_path)
    runner.register_hook(HangupHook())
    with pytest.raises(Interrupted):
        runner.train()
    assert get_saved_step(tmp_path) == 7


@pytest.mark.parametrize(("disposition", "expected"), [(signal.SIG_DFL, True), (signal.SIG_IGN, False)])
def test_torchrun_forwards_sighup_unless_it_is_ignored(monkeypatch, set_handler, disposition, expected):
    launch_arguments = []
    set_handler(signal.SIGHUP, disposition)
    monkeypatch.setattr("torch.distributed.run.run", launch_arguments.append)
    monkeypatch.setattr(sys, "argv", ["_torchrun.py", "2", "train.py"])
    monkeypatch.setattr(sys, "path", list(sys.path))
    runpy.run_path(str(toy.ROOT / "tools/_torchrun.py"), run_name="__main__")
    assert ("SIGHUP" in launch_arguments[0].signals_to_handle.split(",")) == expected
