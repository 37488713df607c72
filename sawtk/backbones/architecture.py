"""Derives the config that rebuilds a backbone's architecture without its weights."""

from collections.abc import Callable
from typing import Any

import timm

from sawtk.backbones.ensemble import check_members
from sawtk.backbones.repository import RepositoryConfig, is_repository, read_repository_config
from sawtk.errors import SawtkError

ENSEMBLE_TYPES = ("Ensemble", "PooledEnsemble")
# Keywords of `timm.create_model` that name a file or a download.
_LOADER_OPTIONS = ("pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "cache_dir")


def has_fixed_input_size(name: str) -> bool:
    """Return whether the timm model `name` needs the image size at construction, as `img_size`."""
    return getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)


def resolve_architecture(repository: RepositoryConfig, options: dict[str, Any] | None) -> dict[str, Any]:
    """Return the `name` and `options` of a TimmBackbone that has the repository's architecture."""
    ignored_keys = {*_LOADER_OPTIONS, "num_classes"}
    if has_fixed_input_size(repository.architecture):
        ignored_keys.add("img_size")  # The run's image size replaces it.
    model_args = {key: value for key, value in repository.model_args.items() if key not in ignored_keys}
    return {"name": repository.architecture, "options": model_args | (options or {})}


def resolve_backbone_config(config: dict[str, Any]) -> dict[str, Any]:
    """Return the config of a user's backbone without its weights, and with a repository's architecture filled in."""
    if config["type"] in ENSEMBLE_TYPES:
        return _map_member_backbones(config, resolve_backbone_config)
    if config["type"] == "TimmBackbone" and is_repository(config["name"]):
        config = config | resolve_architecture(read_repository_config(config["name"]), config.get("options"))
    return remove_weight_sources(config)


def remove_weight_sources(config: dict[str, Any]) -> dict[str, Any]:
    """Return a backbone config that reads no file and downloads nothing, even if `config` is untrusted."""
    if config["type"] in ENSEMBLE_TYPES:
        return _map_member_backbones(config, remove_weight_sources)
    if config["type"] != "TimmBackbone":
        return config
    if is_repository(config["name"]):
        raise SawtkError(f"The checkpoint's backbone is {config['name']!r}, expected the name of a timm architecture.")
    if config.get("options"):
        ignored_keys = ("pretrained", "checkpoint_path")  # The other loader options have no effect without these.
        config = config | {
            "options": {key: value for key, value in config["options"].items() if key not in ignored_keys}
        }
    return config | {"pretrained": False, "weights": None}


def list_backbone_configs(config: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the backbones of an Ensemble's members, at any depth, or else `config` itself."""
    if config["type"] not in ENSEMBLE_TYPES:
        return [config]
    check_members(config.get("members"))
    return [backbone for member in config["members"] for backbone in list_backbone_configs(member["backbone"])]


def _map_member_backbones(config: dict[str, Any], convert: Callable[[dict], dict]) -> dict[str, Any]:
    check_members(config.get("members"))
    return config | {"members": [member | {"backbone": convert(member["backbone"])} for member in config["members"]]}
