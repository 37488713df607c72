"""Finds, reads, writes and merges configs as plain dicts, and imports the user's modules."""

import importlib
import math
import os
import sys
from collections.abc import Iterable, Mapping
from keyword import iskeyword
from pathlib import Path
from typing import Any

from mmengine.config import Config

from sawtk.errors import SawtkError, make_unknown_name_error, summarize_error
from sawtk.files.atomic import write_file

CONFIG_FILE = "resolved_config.py"
_PACKAGE_ROOT = Path(__file__).parents[1]
# The configs are inside the package in a wheel, and beside it in a checkout.
SHIPPED_CONFIG_DIRECTORY = (_PACKAGE_ROOT if (_PACKAGE_ROOT / "configs").is_dir() else _PACKAGE_ROOT.parent) / "configs"


def find_config(name: str | Path, shipped_directory: Path = SHIPPED_CONFIG_DIRECTORY) -> Path:
    """Return the path of a config. `name` is a path, or the name of a file in `shipped_directory`."""
    shipped_paths = {path.stem: path for path in shipped_directory.glob("*.py")}
    if Path(name).is_file():
        return Path(name)
    if (stem := str(name).removesuffix(".py")) in shipped_paths:
        return shipped_paths[stem]
    if Path(name).parent != Path():
        raise SawtkError(f"There is no config file {name}. Check the path.")
    raise make_unknown_name_error("config", stem, shipped_paths, "Or pass the path of a file.")


def read_config(path: Path) -> dict[str, Any]:
    """Return a config file's keys, merged with those of its bases. Names that start with `_` are omitted."""
    os.environ["SAWTK_CONFIGS"] = SHIPPED_CONFIG_DIRECTORY.as_posix()
    _add_import_path(path.parent)
    try:
        config = Config.fromfile(path, import_custom_modules=False, lazy_import=False)
    except Exception as error:  # A config is Python code, which can raise any exception.
        raise SawtkError(f"Cannot read the config {path}: {type(error).__name__}: {summarize_error(error)}") from error
    return to_builtin_types({key: value for key, value in config.to_dict().items() if not key.startswith("_")})


def write_config(path: Path, config: Mapping[str, Any], comment: str = "") -> None:
    """Write `config` as a Python file. `work_dir` and `resume` are omitted, so that a work directory can be moved."""
    stored_config = {key: value for key, value in to_builtin_types(config).items() if key not in ("work_dir", "resume")}
    write_file(path, comment + "".join(f"{key} = {_format_value(value)}\n" for key, value in stored_config.items()))


def _format_value(value: Any, indent: str = "") -> str:
    """Return Python source for `value`. MMEngine's formatter sorts keys, but the order of balancers matters."""
    child_indent = indent + "    "
    if isinstance(value, Mapping):
        has_keyword_keys = all(isinstance(key, str) and key.isidentifier() and not iskeyword(key) for key in value)
        opening, closing, key_format = ("dict(", ")", "{}=") if has_keyword_keys else ("{", "}", "{!r}: ")
        items = [key_format.format(key) + _format_value(item, child_indent) for key, item in value.items()]
    elif isinstance(value, list | tuple):
        opening, closing = "[", "]"
        items = [_format_value(item, child_indent) for item in value]
    else:
        return f'float("{value}")' if isinstance(value, float) and not math.isfinite(value) else repr(value)
    line = opening + ", ".join(items) + closing
    if len(indent + line) <= 100:
        return line
    return opening + "\n" + "".join(f"{child_indent}{item},\n" for item in items) + indent + closing


def merge_overrides(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of `config` with the dotted keys of `overrides` merged in, as `--cfg-options` does.

    A dict is merged into the existing dict, unless it has `_delete_=True`. An integer in a key is a list index.
    """
    config = to_builtin_types(config)
    for dotted_key, value in overrides.items():
        for key in reversed(dotted_key.split(".")):
            value = {key: value}
        config = _merge_values(config, to_builtin_types(value), dotted_key)
    return dict(config)


def _merge_values(old: Any, new: Any, dotted_key: str) -> Any:
    if not isinstance(new, dict):
        return new
    if isinstance(old, list) and new and all(key.isdigit() for key in new):
        if max(map(int, new)) >= len(old):
            raise SawtkError(
                f"{dotted_key} has an index out of range for a list of length {len(old)}. Indices start at 0."
            )
        return [_merge_values(item, new[str(i)], dotted_key) if str(i) in new else item for i, item in enumerate(old)]
    base = old if isinstance(old, dict) and not new.get("_delete_") else {}
    return base | {
        key: _merge_values(base.get(key), value, dotted_key) for key, value in new.items() if key != "_delete_"
    }


def to_builtin_types(value: Any, key: str = "") -> Any:
    """Return a deep copy made of dicts, lists, strings and numbers. `key` is the dotted key of `value`, for errors."""
    if isinstance(value, Mapping):
        return {name: to_builtin_types(item, f"{key}.{name}".lstrip(".")) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_builtin_types(item, key) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    raise SawtkError(
        f"The config key {key} has the type {type(value).__name__}. Use strings, numbers, lists and dicts."
    )


def import_modules(names: Iterable[str] | str) -> None:
    """Import a user's modules, so that they register their entries."""
    _add_import_path(Path.cwd())
    for name in [names] if isinstance(names, str) else names:
        try:
            importlib.import_module(name)
        except ImportError as error:
            raise SawtkError(
                f"Cannot import {name!r}: {summarize_error(error)} "
                "Put it beside the config or in the current directory."
            ) from error


def _add_import_path(directory: Path) -> None:
    if str(directory.resolve()) not in sys.path:
        sys.path.append(str(directory.resolve()))
