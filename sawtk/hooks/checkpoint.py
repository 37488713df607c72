"""Writes a run's config, `latest.pth` and `metrics.json`."""

from pathlib import Path

from mmengine.hooks import Hook

from sawtk.checkpoints.format import CHECKPOINT_FILE
from sawtk.checkpoints.record import write_record
from sawtk.config.io import CONFIG_FILE, write_config
from sawtk.config.signature_defaults import complete_config_for_file
from sawtk.engine.runner import Runner
from sawtk.options import Count
from sawtk.registry import HOOKS


@HOOKS.register_module()
class CheckpointHook(Hook):
    """Saves after the first epoch, every `interval` epochs, after the last epoch, and when a signal stops the run.

    The checkpoint is written before the record, which a resumed run rebuilds, so a SIGKILL between the two writes
    loses no data.
    """

    priority = "VERY_LOW"

    def __init__(self, interval: Count = 1) -> None:
        self.interval = interval

    def before_train(self, runner: Runner) -> None:
        if runner.rank == 0:
            write_config(Path(runner.work_dir, CONFIG_FILE), complete_config_for_file(runner.config.to_dict()))
        if runner.resumed:
            self._save_checkpoint_and_record(runner)

    def after_record(self, runner: Runner, record: dict) -> None:
        if runner.epoch in (1, runner.max_epochs) or runner.epoch % self.interval == 0:
            self._save_checkpoint_and_record(runner)
        else:
            self._write_record(runner)

    def before_stop(self, runner: Runner) -> None:
        self._save_checkpoint_and_record(runner)

    def _save_checkpoint_and_record(self, runner: Runner) -> None:
        runner.save_checkpoint(Path(runner.work_dir, CHECKPOINT_FILE))
        self._write_record(runner)

    def _write_record(self, runner: Runner) -> None:
        if runner.rank == 0 and runner.epoch:
            write_record(Path(runner.work_dir), runner.build_run_record())
