"""Checks registry entries and built algorithms against the interfaces that docs/extending.md describes."""

import inspect
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.hooks import Hook
from mmengine.registry import Registry
from torch import nn

from sawtk import registry
from sawtk.adapters import Adapter
from sawtk.algorithms import Algorithm
from sawtk.algorithms.compatibility import check_tuple_attributes
from sawtk.balancers import Balancer
from sawtk.datasets import Dataset
from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.options import check_value, get_parameters
from sawtk.structures import DataInfo, View

# By registry name: the base class, the methods that a subclass overrides, and the keyword that sawtk passes.
_CLASS_INTERFACES: dict[str, tuple[type | None, tuple[str, ...], str | None]] = {
    "adapter": (Adapter, ("attach",), None),
    "algorithm": (Algorithm, ("loss",), "info"),
    "backbone": (nn.Module, (), None),
    "balancer": (Balancer, (), "info"),
    "dataset": (Dataset, ("load",), None),
    "hook": (Hook, (), None),
    "optimizer": (None, (), "params"),
}
# An override under an earlier release's name would be ignored, and would silently change the method.
_RENAMED_OVERRIDES: dict[type, dict[str, str]] = {
    Algorithm: {
        "branch_loss": "compute_branch_loss",
        "guess": "predict_weak_probs",
        "labeled_loss": "compute_labeled_loss",
        "labeled_targets": "get_labeled_targets",
        "offers": "capabilities",
        "pseudo_labels": "compute_targets",
        "select": "select_targets",
    },
    Balancer: {"attach": "init_feature_buffers"},
}
_CALL_PARAMETERS = {"metric": ("confusion", "info"), "transform": ("images", "rng"), "weighting": ("counts",)}


def check_entry(entry_registry: Registry, config: Any) -> None:
    """Check the interface of the entry that `config` names. `resolve_entry` reports an unknown name."""
    entry_registry.import_from_location()
    name = config.get("type") if isinstance(config, Mapping) else None
    entry = entry_registry.module_dict.get(name) if isinstance(name, str) else None
    if entry is None:
        return
    description = f"The {entry_registry.name} {name}"
    if entry_registry.name in _CALL_PARAMETERS:
        _check_call_parameters(description, entry, _CALL_PARAMETERS[entry_registry.name])
        return
    base_class, required_methods, keyword = _CLASS_INTERFACES[entry_registry.name]
    if base_class and inspect.isclass(entry):
        if not issubclass(entry, base_class):
            raise SawtkError(
                f"{description} is a subclass of {_get_qualified_name(entry.__mro__[1])}, but must be one of "
                f"{_get_qualified_name(base_class)}. See docs/extending.md."
            )
        for method in required_methods:
            if getattr(entry, method) is getattr(base_class, method):
                raise SawtkError(f"{description} does not define the method {method!r}. See docs/extending.md.")
        for old_name, new_name in _RENAMED_OVERRIDES.get(base_class, {}).items():
            if hasattr(entry, old_name):
                raise SawtkError(
                    f"{description} defines {old_name!r}, which sawtk does not use. Rename it to {new_name!r}."
                )
        if base_class is Algorithm:
            check_tuple_attributes(entry, ("capabilities", "claims"))
    if keyword:
        parameter = get_parameters(entry)[0].get(keyword)
        if parameter is None or (parameter.kind != parameter.KEYWORD_ONLY and parameter.default is parameter.empty):
            raise SawtkError(
                f"{description} has no keyword-only parameter {keyword!r}. "
                f"Register a class or function whose signature ends in (..., *, {keyword})."
            )


def _get_qualified_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}".removeprefix("builtins.")


def _check_call_parameters(description: str, entry: Callable, expected_parameters: Sequence[str]) -> None:
    function = entry
    arguments = list(expected_parameters)
    if inspect.isclass(entry):
        function = getattr(entry, "forward" if issubclass(entry, nn.Module) else "__call__")
        arguments.append("self")
    try:
        inspect.signature(function).bind_partial(*arguments)
    except TypeError as error:
        raise SawtkError(
            f"{description} has the signature {inspect.signature(function)}, but is called with "
            f"({', '.join(expected_parameters)}). See docs/extending.md."
        ) from error


def check_metrics(configs: Sequence[dict], info: DataInfo) -> None:
    """Evaluate each metric on a synthetic confusion matrix, so that a wrong return type fails before training."""
    for config in configs:
        result = registry.METRICS.build(config)(np.eye(info.num_classes, dtype=np.int64) + 1, info)
        if not isinstance(result, Mapping):
            raise SawtkError(
                f"The metric {config['type']} returned a {type(result).__name__}, but must return a dict. "
                "Return {'name': value}."
            )


def check_algorithm(algorithm: Algorithm) -> None:
    """Check the views and the test head that the algorithm and its balancers declare for the current stage."""
    if not hasattr(algorithm, "base_views"):
        raise SawtkError(f"The algorithm {type(algorithm).__name__} does not define base_views. See docs/extending.md.")
    for name, view in algorithm.get_views().items():
        if not isinstance(view, View):
            raise SawtkError(f"The view {name!r} is {view!r}. Declare it as a sawtk.structures.View.")
        for field, annotation in typing.get_type_hints(View).items():
            check_value(f"{field} of the view {name!r}:", annotation, getattr(view, field))
    if algorithm.test_head not in algorithm.network.heads:
        raise make_unknown_name_error(
            "test_head", algorithm.test_head, algorithm.network.heads, "List it in the balancer's heads."
        )
