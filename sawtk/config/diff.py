"""Compares configs, and restores the defaults that a checkpoint stored."""

import functools
import operator
from collections.abc import Iterator, Mapping
from typing import Any

from sawtk.config.schema import RunConfig
from sawtk.config.signature_defaults import complete_config

# Keys that do not change a run's result.
RESULT_INDEPENDENT_KEYS = (
    *("work_dir", "resume", "log_level", "visualizer", "custom_imports", "data.root", "data.cache_dir"),
    *("default_hooks.logger", "default_hooks.checkpoint", "default_hooks.report", "env_cfg.device", "env_cfg.threads"),
    "model.backbone.strict",
)
# A resumed run may also change its length, its evaluation and its hardware. Its files may move, since
# the images are compared by digest and the weights come from the checkpoint.
MUTABLE_KEYS_ON_RESUME = (
    *RESULT_INDEPENDENT_KEYS,
    *("train_cfg.max_epochs", "train_cfg.val_interval", "train_cfg.average_last", "val_evaluator", "env_cfg"),
    *("data.files", "load_from", "model.backbone.weights"),
)


def diff_configs(
    old: Mapping[str, Any], new: Mapping[str, Any], ignored_keys: tuple[str, ...] = RESULT_INDEPENDENT_KEYS
) -> list[str]:
    """Return `"<dotted key> (was <old>, is <new>)"` for each key outside `ignored_keys` whose values differ.

    An absent key has its default value.
    """
    return list(_iter_differences(complete_config(old)[0], complete_config(new)[0], ignored_keys, ""))


def restore_stored_defaults(config: RunConfig, checkpoint: Mapping[str, Any]) -> RunConfig:
    """Return `config` with the checkpoint's value for each option that both configs left at its default.

    A run therefore keeps its option values when a later release changes a default.
    """
    completed_config, default_keys = complete_config(config.to_dict())
    restored_count = 0
    for path in default_keys:
        if path not in checkpoint["default_keys"] or path[0] == "env_cfg":  # A run may resume on other hardware.
            continue
        *parent_keys, key = path
        section = functools.reduce(operator.getitem, parent_keys, completed_config)
        stored_section = functools.reduce(operator.getitem, parent_keys, checkpoint["config"])
        if section.get("type") == stored_section.get("type") and section[key] != stored_section[key]:
            section[key] = stored_section[key]
            restored_count += 1
    return RunConfig.from_dict(completed_config) if restored_count else config


def _iter_differences(old: Any, new: Any, ignored_keys: tuple[str, ...], key: str) -> Iterator[str]:
    if key in ignored_keys:
        return
    if isinstance(old, list | tuple) and isinstance(new, list | tuple) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, Mapping) and isinstance(new, Mapping):
        if key == "model.balancers":  # Each balancer acts on the previous one's output.
            old_order = [name for name in old if old[name] and new.get(name)]
            new_order = [name for name in new if name in old_order]
            if old_order != new_order:
                yield f"the order of {key} (was {old_order}, is {new_order})"
        for name in {**old, **new} if old.get("type") == new.get("type") else ["type"]:
            yield from _iter_differences(old.get(name), new.get(name), ignored_keys, f"{key}.{name}".lstrip("."))
    elif old != new and not (old in (None, {}, []) and new in (None, {}, [])):
        yield f"{key} (was {old!r}, is {new!r})"
