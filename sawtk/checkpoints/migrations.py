"""Converts the checkpoints and run records of earlier releases to the current format."""

import functools
import json
from pathlib import Path
from typing import Any

from sawtk.config.defaults import fill_defaults

FORMAT_VERSION = 2


def migrate_checkpoint(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """Return the checkpoint in the current format. The file is not changed."""
    if checkpoint["format_version"] == 1:
        config, default_keys = fill_defaults(checkpoint["config"], _get_format_1_defaults)
        checkpoint = checkpoint | {"format_version": 2, "config": config, "default_keys": default_keys}
    return checkpoint


def migrate_record(record: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of a `metrics.json` in the current format."""
    if record["format_version"] == 1:
        record = record | {"format_version": 2, "config": fill_defaults(record["config"], _get_format_1_defaults)[0]}
    return record


@functools.cache
def _get_format_1_defaults(section_kind: str, type_name: str) -> dict[str, Any]:
    """Return the defaults of 0.1.0 and, for each later option, the value that reproduces 0.1.0."""
    table = json.loads(Path(__file__).with_name("format_1_defaults.json").read_bytes())
    return table[section_kind].get(type_name, {})
