"""The registries that resolve a config's `type` keys. Each imports its built-in entries on first use."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from mmengine.registry import HOOKS as MMENGINE_HOOKS
from mmengine.registry import Registry

from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.options import check_options, get_parameters

# The registries whose entries may be functions, and the number of positional arguments that those are called with.
_POSITIONAL_COUNTS = {"metric": 2, "transform": 2, "weighting": 1}


def resolve_entry(registry: Registry, config: Mapping[str, Any]) -> tuple[Callable, dict[str, Any]]:
    """Return the entry that `config["type"]` names, and its validated options."""
    if not isinstance(config, Mapping) or "type" not in config:
        raise SawtkError(f"The {registry.name} config is {config!r}, expected dict(type=...). Add its type.")
    options = {key: value for key, value in config.items() if key != "_delete_"}
    name = options.pop("type")
    entries = list_entries(registry)
    # `registry.get` would import any dotted name, and `name` may come from an untrusted checkpoint.
    if not isinstance(name, str) or name not in entries:
        raise make_unknown_name_error(registry.name, name, entries, "List a module of your own in custom_imports.")
    entry = entries[name]
    positional_count = _POSITIONAL_COUNTS.get(registry.name, 0) if inspect.isfunction(entry) else 0
    check_options(name, entry, options, positional_count)
    return entry, options


def list_entries(registry: Registry) -> dict[str, Callable]:
    """Return the registry's entries by name, with those of its parent."""
    registry.import_from_location()
    return {**(registry.parent.module_dict if registry.parent else {}), **registry.module_dict}


def _build_entry(config: Mapping[str, Any], registry: Registry, **context: Any) -> Any:
    """Call an entry with its options, and with the items of `context` that its signature names."""
    entry, options = resolve_entry(registry, config)
    parameters, _ = get_parameters(entry)
    return entry(**{key: value for key, value in context.items() if key in parameters} | options)


def _build_callable(config: Mapping[str, Any], registry: Registry) -> Callable:
    """Instantiate a class with its options, or bind them to a function that receives positional arguments later."""
    entry, options = resolve_entry(registry, config)
    bound_entry = functools.partial(entry, **options)
    return bound_entry() if inspect.isclass(entry) else bound_entry


def _create_registry(name: str, module_name: str, parent: Registry | None = None) -> Registry:
    build_fn = _build_callable if name in _POSITIONAL_COUNTS else _build_entry
    return Registry(name, build_func=build_fn, parent=parent, scope="sawtk", locations=[f"sawtk.{module_name}"])


ADAPTERS = _create_registry("adapter", "adapters")
ALGORITHMS = _create_registry("algorithm", "algorithms")
BACKBONES = _create_registry("backbone", "backbones")
BALANCERS = _create_registry("balancer", "balancers")
DATASETS = _create_registry("dataset", "datasets")
HOOKS = _create_registry("hook", "hooks", parent=MMENGINE_HOOKS)
METRICS = _create_registry("metric", "evaluation.metrics")
OPTIMIZERS = _create_registry("optimizer", "engine.optimizers")
TRANSFORMS = _create_registry("transform", "transforms")
WEIGHTINGS = _create_registry("weighting", "weighting")
REGISTRIES = {
    registry.name: registry
    for registry in (
        ADAPTERS,
        ALGORITHMS,
        BACKBONES,
        BALANCERS,
        DATASETS,
        HOOKS,
        METRICS,
        OPTIMIZERS,
        TRANSFORMS,
        WEIGHTINGS,
    )
}
