"""Loads a run's config, and validates it before any data is read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sawtk import registry
from sawtk.config.io import find_config, import_modules, merge_overrides, read_config
from sawtk.config.schema import RunConfig
from sawtk.datasets import Dataset
from sawtk.engine.interface_checks import check_entry
from sawtk.engine.runner_base import split_hook_priority
from sawtk.engine.visualization import check_visualizer
from sawtk.errors import SawtkError
from sawtk.hooks import ProbeHook, SAWHook

ConfigLike = str | Path | Mapping[str, Any]
_SUPPORTED_MMENGINE_HOOKS = ("EmptyCacheHook", "ProfilerHook")


def load_run_config(config: ConfigLike, overrides: Mapping[str, Any] | None = None) -> RunConfig:
    """Read `config` (a path, a shipped name or a dict), merge `overrides`, import its modules and check every key."""
    run_name = "run"
    if not isinstance(config, Mapping):
        path = find_config(config)
        run_name = path.stem
        config = read_config(path)
    values = merge_overrides(config, overrides or {})
    run_config = RunConfig.from_dict(values | {"work_dir": values.get("work_dir") or f"work_dirs/{run_name}"})
    import_modules(run_config.custom_imports.imports if run_config.custom_imports else ())
    _check_interfaces(run_config)
    _check_entries(run_config)
    _check_hooks(run_config)
    return run_config


def _check_interfaces(config: RunConfig) -> None:
    """Check each entry's interface. This runs first, or an invalid interface would be reported as an invalid option."""
    pipelines = [pipeline for pipeline in _get_values(config.data.get("views")) if isinstance(pipeline, list)]
    for entry_registry, entry_configs in (
        (registry.ADAPTERS, [config.model.get("adapter")]),
        (registry.ALGORITHMS, [config.model]),
        (registry.BACKBONES, [config.model.get("backbone")]),
        (registry.BALANCERS, _get_values(config.model.get("balancers"))),
        (registry.DATASETS, [config.data]),
        (registry.HOOKS, config.hook_configs),
        (registry.METRICS, config.val_evaluator),
        (registry.OPTIMIZERS, [config.optim_wrapper.optimizer]),
        (registry.TRANSFORMS, [transform for pipeline in pipelines for transform in pipeline]),
        (registry.WEIGHTINGS, [option for hook in config.hook_configs for option in _get_values(hook)]),
    ):
        for entry_config in entry_configs:
            check_entry(entry_registry, entry_config)


def _get_values(section: Any) -> list[Any]:
    return list(section.values()) if isinstance(section, dict) else []


def _check_entries(config: RunConfig) -> None:
    """Check the options of each registry entry, and build the entries that need no data."""
    registry.resolve_entry(registry.ALGORITHMS, config.model)
    registry.resolve_entry(registry.BACKBONES, config.model["backbone"])
    if config.model.get("adapter"):
        registry.resolve_entry(registry.ADAPTERS, config.model["adapter"])
    for balancer in filter(None, _get_values(config.model.get("balancers"))):
        registry.resolve_entry(registry.BALANCERS, balancer)
    registry.resolve_entry(registry.OPTIMIZERS, config.optim_wrapper.optimizer)
    dataset = registry.DATASETS.build(config.data)
    if not isinstance(dataset, Dataset) or not hasattr(dataset, "transforms"):
        raise SawtkError(
            f"The dataset {config.data['type']} did not build an initialized sawtk.datasets.Dataset. "
            "Subclass that, and call super().__init__(**options)."
        )
    for metric in config.val_evaluator:
        registry.METRICS.build(metric)
    if config.visualizer:
        check_visualizer(config.visualizer)


def _check_hooks(config: RunConfig) -> None:
    """Check the hooks without building them, since a custom hook's constructor may have side effects."""
    saw_hook_count = 0
    has_probe = False
    for hook_config in config.hook_configs:
        hook_class, options = registry.resolve_entry(registry.HOOKS, split_hook_priority(hook_config)[0])
        name = hook_class.__name__
        if hook_class.__module__.startswith("mmengine.") and name not in _SUPPORTED_MMENGINE_HOOKS:
            raise SawtkError(
                f"MMEngine's {name} is not supported by sawtk's training loop. Remove it. "
                f"The supported MMEngine hooks are {', '.join(_SUPPORTED_MMENGINE_HOOKS)}."
            )
        has_probe |= isinstance(hook_class, type) and issubclass(hook_class, ProbeHook)
        if isinstance(hook_class, type) and issubclass(hook_class, SAWHook):
            saw_hook_count += 1
            for weighting in filter(None, (options.get("weighting"), options.get("labeled_weighting"))):
                registry.resolve_entry(registry.WEIGHTINGS, weighting)
    if not (config.train_cfg.iters_per_epoch or has_probe):
        raise SawtkError(
            "train_cfg.iters_per_epoch is 0, so nothing would train the model. Raise it, or add a ProbeHook."
        )
    if saw_hook_count > 1:
        raise SawtkError(
            f"The config has {saw_hook_count} SAWHooks, expected at most 1: each overwrites the weights. Keep one."
        )
