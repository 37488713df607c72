"""Reads a model repository in timm's format, named `hf-hub:OWNER/NAME[@REVISION]` or `local-dir:DIRECTORY`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import huggingface_hub
import timm
from huggingface_hub.errors import EntryNotFoundError

from sawtk.errors import SawtkError, summarize_error

LOCAL_PREFIX = "local-dir:"
_HUB_PREFIXES = ("hf-hub:", "hf_hub:")
_WEIGHTS_FILE_NAMES = ("model.safetensors", "pytorch_model.bin", "pytorch_model.pth", "model.pth")
_WEIGHTS_SUFFIXES = (".safetensors", ".pth", ".bin")


@dataclass
class RepositoryConfig:
    """The entries of `config.json` that define the model."""

    architecture: str
    model_args: dict[str, Any]
    pretrained_cfg: dict[str, Any]


def is_repository(name: str) -> bool:
    return name.startswith((LOCAL_PREFIX, *_HUB_PREFIXES))


def read_repository_config(name: str) -> RepositoryConfig:
    path = _fetch_file(name, "config.json")
    if path is None:
        raise SawtkError(f"Found no config.json in {name}. Check the name and, for hf-hub, the network connection.")
    try:
        config = json.loads(path.read_bytes())
        pretrained_cfg = config.get("pretrained_cfg", config)  # Earlier releases of timm wrote one flat dict.
        architecture = config["architecture"]
        repository_config = RepositoryConfig(architecture, dict(config.get("model_args") or {}), dict(pretrained_cfg))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SawtkError(
            f"The config.json of {name} is not in timm's format. Expected a JSON object with the key 'architecture'."
        ) from error
    if not timm.is_model(str(architecture)):
        raise SawtkError(f"{name} has the architecture {architecture!r}, which timm lacks. Upgrade timm.")
    return repository_config


def fetch_repository_weights(name: str) -> Path:
    """Return the local path of the weights file, after downloading it if necessary."""
    for file_name in _WEIGHTS_FILE_NAMES:
        if path := _fetch_file(name, file_name):
            return path
    if name.startswith(LOCAL_PREFIX):
        paths = [path for path in get_local_directory(name).glob("[!.]*") if path.suffix in _WEIGHTS_SUFFIXES]
        if len(paths) == 1:
            return paths[0]
    raise SawtkError(f"Found no model.safetensors or pytorch_model.bin in {name}. Set weights to the path of a file.")


def get_local_directory(name: str) -> Path:
    return Path(name.removeprefix(LOCAL_PREFIX)).expanduser().absolute()


def _fetch_file(name: str, file_name: str) -> Path | None:
    if name.startswith(LOCAL_PREFIX):
        path = get_local_directory(name) / file_name
        return path if path.is_file() else None
    repository_id, _, revision = name.partition(":")[2].partition("@")
    try:
        return Path(huggingface_hub.hf_hub_download(repository_id, file_name, revision=revision or None))
    except EntryNotFoundError:
        return None
    except Exception as error:  # The client also raises the exceptions of its HTTP library.
        raise SawtkError(
            f"Cannot download {file_name} of {name}: {summarize_error(error)} "
            "Check the name and your access token, or use local-dir:DIRECTORY."
        ) from error
