"""Reports a run's progress with a progress bar on a terminal, and with log lines otherwise."""

import datetime
import sys
import time
from typing import Any

from mmengine.hooks import Hook
from tqdm import tqdm

from sawtk.engine.runner import Runner
from sawtk.errors import summarize_error
from sawtk.options import Count
from sawtk.registry import HOOKS
from sawtk.reporting.text import describe_epoch, describe_result


@HOOKS.register_module()
class LoggerHook(Hook):
    """Reads the epoch's mean losses every `interval` steps, which is the only GPU synchronization within an epoch."""

    priority = "BELOW_NORMAL"

    def __init__(self, interval: Count = 100) -> None:
        self.interval = interval

    def before_train(self, runner: Runner) -> None:
        is_bar_visible = runner.rank == 0 and sys.stderr.isatty() and runner.config.log_level in ("DEBUG", "INFO")
        self.progress_bar = tqdm(
            initial=runner.iter, total=runner.max_iters, unit="step", leave=False, disable=not is_bar_visible
        )
        self.start_step = runner.iter
        self.start_time = time.perf_counter()

    def after_train_iter(self, runner: Runner, batch_idx: int, **_: Any) -> None:  # type: ignore[override]
        self.progress_bar.update()
        completed_steps = runner.iter + 1
        if completed_steps % self.interval:
            return
        runner.train_loop.check_finite()
        means = runner.model.tally.get_means()
        status = f"loss {means['loss']:.3f}, mask rate {means['mask_rate']:.2f}"
        self.progress_bar.set_postfix_str(status)
        if self.progress_bar.disable:
            seconds_per_step = (time.perf_counter() - self.start_time) / (completed_steps - self.start_step)
            eta = datetime.timedelta(seconds=round(seconds_per_step * (runner.max_iters - completed_steps)))
            runner.logger.info(
                f"step {completed_steps}/{runner.max_iters}: {status}, {seconds_per_step:.3g} s/step, ETA {eta}"
            )

    def after_record(self, runner: Runner, record: dict[str, Any]) -> None:
        with self.progress_bar.external_write_mode():
            runner.logger.info(f"epoch {record['epoch']}/{runner.max_epochs}: {describe_epoch(record)}")
        scalars = {key: value for key, value in record.items() if isinstance(value, float)}
        for key in ("recall", "unlabeled_weights", "pseudo_label_counts"):
            if values := record.get(key):
                values = values.values() if isinstance(values, dict) else values
                class_values = zip(runner.info.classes, values, strict=True)
                scalars |= {f"{key}/{name}": value for name, value in class_values if value is not None}
        try:
            runner.visualizer.add_scalars(scalars, step=record["steps"])
        except Exception as error:  # An unreachable tracking server must not prevent the next checkpoint.
            runner.logger.warning(
                f"A visualizer back end failed to log epoch {record['epoch']}: {summarize_error(error)}"
            )

    def before_stop(self, runner: Runner) -> None:
        self.progress_bar.close()

    def after_train(self, runner: Runner) -> None:
        self.progress_bar.close()
        if "headline" in (record := runner.build_run_record()):
            runner.logger.info(describe_result(record))
