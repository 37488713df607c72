"""Timers that the benchmarks share.

sawtk and MMEngine are imported inside functions, so that they add nothing to the peak memory of a baseline.
"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from inspect import getfile
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypedDict

import torch

if TYPE_CHECKING:
    from sawtk.engine.runner import Runner
    from sawtk.workflows.load_config import ConfigLike


class Comparison(NamedTuple):
    """One row of a benchmark's table."""

    label: str
    baseline_seconds: float
    sawtk_seconds: float


class StepTiming(TypedDict):
    """The mean duration of a step, and the peak resident memory of the process."""

    seconds: float
    peak_gb: float


class _MeasurementComplete(Exception):
    pass


class StepTimer:
    """A context manager that times `step_count` steps of the loop inside it after a warm-up, then exits the loop.

    The loop must call `record_step` after each step.
    """

    def __init__(self, step_count: int) -> None:
        self.step_count = step_count
        self.has_gpu = torch.cuda.is_available()
        self.warmup_steps = 20 if self.has_gpu else 3
        self.completed_steps = 0
        self.timestamps: list[float] = []

    def record_step(self, *_: Any, **__: Any) -> None:
        """Count one step. The arguments are ignored, so that this method can serve as a hook."""
        self.completed_steps += 1
        if self.completed_steps in (self.warmup_steps, self.warmup_steps + self.step_count):
            if self.has_gpu:
                torch.cuda.synchronize()
            self.timestamps.append(time.perf_counter())
        if len(self.timestamps) == 2:
            raise _MeasurementComplete

    def __enter__(self) -> "StepTimer":
        return self

    def __exit__(self, exception_type: type | None, *_: object) -> bool:
        return exception_type is _MeasurementComplete

    def get_timing(self) -> StepTiming:
        start_time, end_time = self.timestamps
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        return {"seconds": (end_time - start_time) / self.step_count, "peak_gb": peak_gb}


def build_runner(config: "ConfigLike", overrides: Mapping[str, Any], work_dir: str) -> "Runner":
    from sawtk.engine.runner import Runner
    from sawtk.engine.sources import load_source
    from sawtk.runtime.process import setup_process
    from sawtk.workflows.load_config import load_run_config

    run_config = load_run_config(config, {"work_dir": work_dir, "log_level": "WARNING", **overrides})
    device_config = setup_process(run_config.env_cfg)
    return Runner(run_config, device_config, load_source(run_config, device_config))


def time_train_step(
    config: "ConfigLike", overrides: Mapping[str, Any], step_count: int, first_step: int = 0
) -> StepTiming:
    """Time `step_count` steps of sawtk's training loop, including data and hooks. The run starts at `first_step`."""
    from mmengine.hooks import Hook

    with tempfile.TemporaryDirectory() as work_dir, StepTimer(step_count) as timer:
        runner = build_runner(config, overrides, work_dir)
        loop = runner.train_loop
        loop.state.step = first_step
        loop.state.history = [{}] * (first_step // loop.iters_per_epoch)
        runner.register_hook(type("StepTimerHook", (Hook,), {"after_train_iter": timer.record_step})())
        runner.train()
    return timer.get_timing()


def call_in_subprocess(function: Callable, *arguments: Any) -> Any:
    """Return `function(*arguments)`, computed in a new process with the default allocator settings and cold caches.

    `function` must be defined at module level, `arguments` must be literals, and the result must be JSON-serializable.
    """
    module_path = Path(getfile(function))
    code = (
        f"import json, sys; sys.path.insert(0, {str(module_path.parent)!r}); import {module_path.stem} as module; "
        f"print(json.dumps(module.{function.__name__}(*{arguments!r})))"
    )
    output = subprocess.run([sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def time_call(function: Callable[[], object], repeat_count: int = 1) -> float:
    """Return the minimum duration in seconds of `repeat_count` calls."""
    durations = []
    for _ in range(repeat_count):
        start_time = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start_time)
    return min(durations)
