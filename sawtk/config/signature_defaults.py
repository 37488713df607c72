"""The defaults of the installed release, read from the signatures that receive a config's sections."""

import dataclasses
import math
import typing
from collections.abc import Mapping
from typing import Any

from sawtk.config.defaults import KeyPath, fill_defaults
from sawtk.config.io import to_builtin_types
from sawtk.config.schema import TYPED_SECTIONS
from sawtk.options import get_parameters
from sawtk.registry import REGISTRIES, list_entries

# Parameters that sawtk passes itself. A stored default would override the passed value.
_CONTEXT_PARAMETERS = {
    "algorithm": ("encoder", "info"),
    "backbone": ("image_size",),
    "balancer": ("info",),
    "dataset": ("cache_dir", "overlay_directory", "slide_index"),
    "metric": ("info",),
}
# Nested dicts for which None means "all defaults". For the others, None disables the feature.
_IMPLICIT_SECTIONS = {"algorithm": ("ema",), "dataset": ("batch_size",)}


def complete_config(config: Mapping[str, Any]) -> tuple[dict[str, Any], list[KeyPath]]:
    """Return `config` with the installed release's defaults filled in, and the paths of the filled options."""
    return fill_defaults(config, get_signature_defaults)


def complete_config_for_file(config: Mapping[str, Any]) -> dict[str, Any]:
    """Return `config` with its defaults, except None: an MMEngine child config cannot override None with a dict."""

    def get_defaults(kind: str, type_name: str) -> dict[str, Any]:
        return {key: value for key, value in get_signature_defaults(kind, type_name).items() if value is not None}

    return fill_defaults(config, get_defaults)[0]


def get_signature_defaults(kind: str, type_name: str) -> dict[str, Any]:
    """Return the defaults of a section, as `fill_defaults` expects. An unregistered `type_name` has none."""
    entry = list_entries(REGISTRIES[kind]).get(type_name) if kind in REGISTRIES else TYPED_SECTIONS[kind]
    if entry is None:
        return {}
    return _read_defaults(entry, _CONTEXT_PARAMETERS.get(kind, ()), _IMPLICIT_SECTIONS.get(kind, ()))


def _read_defaults(
    entry: Any, excluded_names: tuple[str, ...] = (), implicit_sections: tuple[str, ...] = ()
) -> dict[str, Any]:
    defaults: dict[str, Any] = {}
    for name, parameter in get_parameters(entry)[0].items():
        if name in excluded_names:
            continue
        if _is_literal(parameter.default):
            defaults[name] = {} if name in implicit_sections else to_builtin_types(parameter.default)
        for annotation in (parameter.annotation, *typing.get_args(parameter.annotation)):
            if dataclasses.is_dataclass(annotation):
                defaults |= {f"{name}.{key}": value for key, value in _read_defaults(annotation).items()}
    return defaults


def _is_literal(value: Any) -> bool:
    """Return whether a checkpoint and a JSON file can both store `value`."""
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return all(type(key) is str and _is_literal(item) for key, item in value.items())
    return value is None or type(value) in (str, bool, int) or (type(value) is float and math.isfinite(value))
