"""Scores a checkpoint on a config's evaluation images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sawtk.workflows.load_config import ConfigLike, load_run_config
from sawtk.workflows.test import score_checkpoint


def test(config: ConfigLike, checkpoint: str | Path, overrides: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """Return the scores of a checkpoint's classifier on a config's evaluation images.

    Args:
        config: A path, the name of a shipped config, or a dict. Its model, classes and image size must equal the
            checkpoint's.
        checkpoint: A checkpoint file, or a work directory.
        overrides: Dotted keys, as `--cfg-options` takes them.
    """
    checkpoint_path = Path(checkpoint)
    work_dir = checkpoint_path if checkpoint_path.is_dir() else checkpoint_path.parent
    return score_checkpoint(load_run_config(config, {"work_dir": work_dir, **(overrides or {})}), checkpoint_path)
