"""Sorts the overrides of `fit` by the candidates that they concern."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from sawtk.config.io import merge_overrides
from sawtk.config.schema import DEFAULT_HOOK_TYPES

_SPLIT_SECTIONS = ("model", "data", "default_hooks")
_TRAINING_SECTIONS = ("model", "optim_wrapper", "param_scheduler", "train_cfg", "custom_hooks", "load_from")
_TRAINING_DATA_KEYS = ("views", "batch_size", "cached_views", "pool_includes_labeled")
_SHARED_HOOK_KEYS = DEFAULT_HOOK_TYPES.keys() - {"saw", "probe"}


class SplitOverrides(NamedTuple):
    backbone: dict[str, Any]
    """The keys under `model.backbone`."""
    training: dict[str, Any]
    """The keys that concern gradient steps, which a probe does not have."""
    shared: dict[str, Any]

    @property
    def model(self) -> dict[str, Any]:
        """The keys under `model`, except its backbone."""
        return merge_overrides({"model": {}}, self.training)["model"]

    @property
    def trains_backbone(self) -> bool | None:
        """Whether the keys imply that the backbone is trained, or None if they leave that open."""
        if self.model.get("adapter") or self.training.get("load_from"):
            return True
        if "frozen" in self.model:
            return not self.model["frozen"]
        return False if any(key.startswith("data.cached_views") for key in self.training) else None

    def apply_to_backbone(self, backbone: dict[str, Any]) -> dict[str, Any]:
        return merge_overrides({"model": {"backbone": backbone}}, self.backbone)["model"]["backbone"]


def split_overrides(overrides: Mapping[str, Any]) -> SplitOverrides:
    result = SplitOverrides({}, {}, {})
    for dotted_key, value in overrides.items():
        items = {dotted_key: value}
        if dotted_key in _SPLIT_SECTIONS and isinstance(value, Mapping) and not value.get("_delete_"):
            items = {f"{dotted_key}.{key}": item for key, item in value.items()}
        for key, item in items.items():
            target = _select_target(result, *[*key.split("."), ""][:2])
            target[key] = (
                merge_overrides({"value": target.get(key)}, {"value": item})["value"] if key in target else item
            )
    return result


def _select_target(result: SplitOverrides, section: str, key: str) -> dict[str, Any]:
    if (section, key) == ("model", "backbone"):
        return result.backbone
    is_training_key = (
        section in _TRAINING_SECTIONS
        or (section == "data" and key in _TRAINING_DATA_KEYS)
        or (section == "default_hooks" and key not in _SHARED_HOOK_KEYS)
    )
    return result.training if is_training_key else result.shared
