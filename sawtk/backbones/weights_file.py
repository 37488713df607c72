"""Reads the tensors and the input normalization of a weights file, without executing or importing its contents."""

import ast
import json
import pickle
import re
import types
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from sawtk.errors import SawtkError

# In order of precedence. The first four are timm's.
_STATE_DICT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model", "model_state_dict")
_NORMALIZATION_KEYS = ("mean", "std")
_ALLOWED_GLOBALS = {
    "collections.OrderedDict": OrderedDict,
    "torch._utils._rebuild_parameter": torch._utils._rebuild_parameter,
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
}


@dataclass
class WeightsFile:
    path: Path
    tensors: dict[str, Tensor]
    """Every tensor. Keys of nested dicts are joined with dots."""
    default_prefix: str
    """The key prefix of the file's main state dict, or an empty string."""
    normalization: dict[str, Any]
    """`mean` and `std`, if the file stores them."""


class _Placeholder(dict):
    """Replaces a pickled class or function, and discards its arguments and state."""

    __hash__ = object.__hash__  # type: ignore[assignment]

    def __init__(self, *_: Any, **__: Any) -> None:
        super().__init__()

    def __call__(self, *_: Any) -> "_Placeholder":
        return _Placeholder()

    __setstate__ = append = extend = __call__


class _TensorUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return _ALLOWED_GLOBALS.get(f"{module}.{name}", _Placeholder)


def read_weights_file(path: Path) -> WeightsFile:
    """Read a safetensors or `torch.save` file onto the CPU."""
    try:
        contents = _load_safetensors(path) if path.suffix == ".safetensors" else _load_pickle(path)
    except Exception as error:  # A corrupt pickle can raise any exception.
        raise SawtkError(
            f"Cannot read the weights file {path} ({type(error).__name__}). "
            "Expected a complete safetensors file, or a state dict written by torch.save."
        ) from error
    tensors = _flatten_tensors(contents)
    if not tensors:
        raise SawtkError(f"The weights file {path} has no state dict. Write it with torch.save(model.state_dict()).")
    main_key = next((key for key in _STATE_DICT_KEYS if _flatten_tensors(contents.get(key))), None)
    prefix = f"{main_key}." if main_key else ""
    normalization = _find_normalization(contents, contents[main_key] if main_key else None)
    for key in normalization:
        tensors.pop(key, None)
        tensors.pop(prefix + key, None)
    return WeightsFile(path, tensors, prefix, normalization)


def remove_wrapper_names(key: str) -> str:
    """Remove the components that DistributedDataParallel and torch.compile insert into a state dict key."""
    return key.replace("_orig_mod.", "").removeprefix("module.")


def _load_safetensors(path: Path) -> dict[str, Any]:
    with safetensors.safe_open(path, "pt") as file:
        metadata, keys = file.metadata() or {}, file.keys()
        normalization = {key: json.loads(metadata[key]) for key in _NORMALIZATION_KEYS if key in metadata}
        return normalization | {key: file.get_tensor(key) for key in keys}


def _load_pickle(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        # Training frameworks pickle objects beside the tensors. TorchScript and tar archives, which would bypass
        # `pickle_module`, never reach this branch: with `weights_only` they raise RuntimeError.
        pickle_module = types.SimpleNamespace(
            __name__=__name__,
            Unpickler=_TensorUnpickler,
            load=lambda file, **options: _TensorUnpickler(file, **options).load(),
        )
        return torch.load(path, map_location="cpu", pickle_module=pickle_module, weights_only=False)


def _flatten_tensors(value: Any, prefix: str = "", max_depth: int = 4) -> dict[str, Tensor]:
    tensors = {}
    for key, item in value.items() if isinstance(value, Mapping) and max_depth else ():
        if isinstance(item, Tensor):
            tensors[prefix + remove_wrapper_names(str(key))] = item
        else:
            tensors |= _flatten_tensors(item, f"{prefix}{key}.", max_depth - 1)
    return tensors


def _find_normalization(contents: Mapping[str, Any], state_dict: Any) -> dict[str, Any]:
    """Return the first `mean` and `std` that have a value per channel. Scalars of these names may be metrics."""
    sections = [contents, state_dict, contents.get("pretrained_cfg"), contents.get("preprocessing")]
    for section in (*sections, _parse_data_preprocessor(contents.get("meta"))):
        values = {key: section.get(key) if isinstance(section, Mapping) else None for key in _NORMALIZATION_KEYS}
        if all(isinstance(value, list | tuple) or getattr(value, "ndim", 0) for value in values.values()):
            return values
    return {}


def _parse_data_preprocessor(meta: Any) -> dict[str, Any]:
    """Return `mean` and `std` of `data_preprocessor` in the config text that an MMEngine checkpoint stores."""
    config_text = meta.get("cfg") if isinstance(meta, Mapping) else None
    match = re.search(r"^data_preprocessor = dict\(.*(\n .*)*", str(config_text), re.MULTILINE)
    assignments = re.findall(r"\b(mean|std)=(\[[\d\s.,]*\]|\([\d\s.,]*\))", match[0] if match else "")
    return {key: ast.literal_eval(value) for key, value in assignments}
