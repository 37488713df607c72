"""Starts or resumes one run in its work directory."""

from pathlib import Path
from typing import Any

from sawtk.checkpoints.packing import restore_encoder
from sawtk.checkpoints.work_dir import find_resume_checkpoint, lock_work_dir
from sawtk.config.diff import restore_stored_defaults
from sawtk.config.schema import RunConfig
from sawtk.engine.runner import Runner
from sawtk.engine.sources import load_source
from sawtk.runtime.process import setup_process


def run_training(config: RunConfig) -> dict[str, Any]:
    """Train to the last epoch, and return the contents of `metrics.json`."""
    device_config = setup_process(config.env_cfg)
    with lock_work_dir(Path(config.work_dir)):
        checkpoint = find_resume_checkpoint(config)
        if checkpoint is not None:
            config = restore_stored_defaults(config, checkpoint)
        encoder = restore_encoder(checkpoint)
        runner = Runner(config, device_config, load_source(config, device_config, encoder), encoder)
        runner.train(checkpoint)
    return runner.build_run_record()
