"""Builds runners and encoders, and runs training and subprocesses."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

from mmengine.hooks import Hook

import sawtk
from sawtk.engine.runner import Runner
from sawtk.engine.sources import load_source
from sawtk.errors import Interrupted
from sawtk.models import Encoder
from sawtk.runtime.process import setup_process
from sawtk.workflows.load_config import load_run_config
from toy.configs import make_config

ROOT = Path(__file__).parents[2]


def build_runner(work_dir, overrides=None):
    config = load_run_config(make_config(overrides), {"work_dir": work_dir})
    device_config = setup_process(config.env_cfg)
    return Runner(config, device_config, load_source(config, device_config))


def build_runner_and_batch(work_dir, overrides=None):
    """Return a runner whose first stage is set up, and its first batch."""
    runner = build_runner(work_dir, overrides)
    runner.train_loop.setup_stage()
    return runner, runner.train_loop.loader.get_batch(0)


def train_until_signal(config, work_dir, signal_spec, **options):
    """Train until `SignalHook` interrupts the run. `signal_spec` is the value of SEND_SIGNAL."""
    with mock.patch.dict(os.environ, SEND_SIGNAL=signal_spec), contextlib.suppress(Interrupted):
        sawtk.train(config, work_dir, **options)
        raise AssertionError(f"The run finished, expected an interruption by SEND_SIGNAL={signal_spec!r}.")


def train_and_collect(runner, get_value):
    """Train, and return the result of `get_value(batch)` after each step."""
    values = []

    class CollectorHook(Hook):
        def after_train_iter(self, runner, data_batch, **_):
            values.append(get_value(data_batch))

    runner.register_hook(CollectorHook())
    runner.train()
    return values


def build_encoder(**backbone):
    return Encoder(backbone, 32, (0.5,) * 3, (0.25,) * 3)


def make_environment(**variables):
    return os.environ | {"PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}", "PYTHON": sys.executable, **variables}


def run_subprocess(*command, cwd=None, **variables):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, env=make_environment(**variables), capture_output=True, text=True, timeout=400
    )
