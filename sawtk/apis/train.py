"""Trains from a config."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sawtk.workflows.load_config import ConfigLike, load_run_config
from sawtk.workflows.train import run_training


def train(
    config: ConfigLike,
    work_dir: str | Path | None = None,
    resume: bool | str | Path = False,
    overrides: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Train to the last epoch, and return the contents of `metrics.json`.

    Args:
        config: A path, the name of a shipped config, or a dict.
        work_dir: The output directory. The default is `work_dirs/<config name>`.
        resume: True continues the run in `work_dir`, or starts it. A path names a checkpoint.
        overrides: Dotted keys, as `--cfg-options` takes them.
    """
    launch_options = {key: value for key, value in {"work_dir": work_dir, "resume": resume}.items() if value}
    return run_training(load_run_config(config, {**(overrides or {}), **launch_options}))
