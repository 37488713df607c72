"""Writes default values into a config, so that a stored config does not depend on a release's defaults."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any

KeyPath = list[Any]
"""The keys and list indices that lead to a value of a config."""
DefaultsGetter = Callable[[str, str], Mapping[str, Any]]
"""Maps a section's kind and `type` ("" if it has none) to its defaults. A dotted key is an option of a nested dict."""

# The kind of the section at each key pattern. `*` matches every key or index. Parents precede their children.
SECTION_KINDS = {
    "model": "algorithm",
    "model.adapter": "adapter",
    "model.backbone": "backbone",
    "model.backbone.members.*.backbone": "backbone",
    "model.balancers.*": "balancer",
    "data": "dataset",
    "data.views.*.*": "transform",
    "optim_wrapper": "optim_wrapper",
    "optim_wrapper.optimizer": "optimizer",
    "param_scheduler": "param_scheduler",
    "train_cfg": "train_cfg",
    "env_cfg": "env_cfg",
    "randomness": "randomness",
    "val_evaluator.*": "metric",
    **{
        f"{hooks_key}.*{suffix}": kind
        for hooks_key in ("default_hooks", "custom_hooks")
        for suffix, kind in (("", "hook"), (".weighting", "weighting"), (".labeled_weighting", "weighting"))
    },
}


def fill_defaults(config: Mapping[str, Any], get_defaults: DefaultsGetter) -> tuple[dict[str, Any], list[KeyPath]]:
    """Return a copy of `config` in which every absent option has its default, and the paths of those options."""
    filled_config = copy.deepcopy(dict(config))
    default_keys: list[KeyPath] = []
    for pattern, kind in SECTION_KINDS.items():
        for path, section in _iter_sections(filled_config, pattern.split("."), []):
            defaults = get_defaults(kind, str(section.get("type", "")))
            for dotted_key, default in defaults.items():
                parent_key, _, key = dotted_key.rpartition(".")
                parent = section.get(parent_key) if parent_key else section
                # An empty nested dict can mean "disabled", unless the empty dict is that option's default.
                is_disabled = parent_key and not parent and defaults.get(parent_key) != {}
                if isinstance(parent, dict) and not is_disabled and key not in parent:
                    parent[key] = copy.deepcopy(default)
                    default_keys.append([*path, *dotted_key.split(".")])
    return filled_config, default_keys


def _iter_sections(value: Any, pattern: list[str], path: KeyPath) -> Iterator[tuple[KeyPath, dict[str, Any]]]:
    if not pattern:
        if isinstance(value, dict):
            yield path, value
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            if pattern[0] in ("*", key):
                yield from _iter_sections(child, pattern[1:], [*path, key])
