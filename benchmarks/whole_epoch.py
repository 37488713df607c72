"""Times a complete epoch of a FixMatch config against the forward and backward passes of its network alone."""

import copy
import statistics
import tempfile
import time
from typing import Any

import torch
from mmengine.hooks import Hook
from timing import build_runner, time_call


class EpochTimerHook(Hook):
    """Times the epoch, and a network-only step after every tenth step, so that drift in CPU speed affects both."""

    priority = "LOWEST"

    def before_train(self, runner: Any) -> None:
        self.network = copy.deepcopy(runner.model.network)
        self.network_durations: list[float] = []
        self.start_time = time.perf_counter()

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        def run_network() -> None:
            with torch.no_grad():
                self.network(data_batch["weak"])
            gradient_views = [data_batch[name] for name in runner.model.get_views() if name != "weak"]
            self.network(torch.cat(gradient_views)).square().mean().backward()

        if batch_idx % 10 == 9:
            self.network_durations.append(time_call(run_network))

    def after_record(self, runner: Any, record: dict) -> None:
        self.epoch_seconds = time.perf_counter() - self.start_time - sum(self.network_durations)


def time_epoch(config_name: str, data_root: str) -> tuple[float, float]:
    """Return the seconds per epoch of the network alone, and with data, hooks, evaluation and the checkpoint."""
    timer = EpochTimerHook()
    with tempfile.TemporaryDirectory() as work_dir:
        runner = build_runner(config_name, {"data.root": data_root, "train_cfg.max_epochs": 1}, work_dir)
        runner.register_hook(timer)
        runner.train()
    return statistics.fmean(timer.network_durations) * runner.max_iters, timer.epoch_seconds
