"""Converts the `labeled`, `unlabeled` and `val` arguments of `fit` into paths that a config can hold."""

import math
import os
import reprlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.features import is_feature_path, save_features, validate_features
from sawtk.files.table import write_table
from sawtk.inference.predictor import collect_images
from sawtk.randomness import derive_seed
from sawtk.workflows.fit.input_images import save_input_image


def resolve_sources(argument: Any, split_name: str, output_directory: Path) -> list[str] | None:
    """Return absolute paths of directories and list files. In-memory images and their list go to `output_directory`.

    Labeled in-memory images are a tuple, `(images, labels)` or `(images, labels, groups)`.
    """
    if argument is None:
        return None
    if (source_paths := resolve_paths(argument)) is not None:
        return source_paths
    images, columns = unpack_argument(argument, split_name)
    images = collect_images(images)
    name_columns = convert_columns(columns, split_name, len(images))
    paths = [save_input_image(image, output_directory) for image in images]
    rows = list(zip(paths, *name_columns, strict=True))
    # The name depends on the rows, so that a refit does not overwrite the list that an earlier config refers to.
    list_path = output_directory / f"{split_name}_{derive_seed(repr(rows)):x}.csv"
    write_table(list_path, ["path", "label", "group"][: 1 + len(name_columns)], rows)
    return [str(list_path)]


def has_features(labeled: Any) -> bool:
    """Return whether `labeled` is a feature file, or a tuple whose first item is a table of numbers `[N, D]`."""
    if not isinstance(labeled, list | tuple) or not labeled:
        return is_feature_path(labeled)
    if any(map(is_feature_path, labeled)):
        return True
    samples = labeled[0]
    if hasattr(samples, "shape"):
        return len(samples.shape) == 2
    return isinstance(samples, list | tuple) and len(samples) > 0 and np.ndim(_convert_to_builtin(samples[0])) == 1


def resolve_features(argument: Any, split_name: str, output_directory: Path) -> str | None:
    """Return the absolute path of a feature file. Features in memory are saved to `output_directory`."""
    if argument is None:
        return None
    if (source_paths := resolve_paths(argument)) is not None:
        if len(source_paths) != 1:
            raise SawtkError(
                f"{split_name} has {len(source_paths)} paths, expected one file of features. Concatenate them."
            )
        return source_paths[0]
    features, columns = unpack_argument(argument, split_name)
    features = validate_features(features, split_name)
    return save_features(output_directory, split_name, features, *convert_columns(columns, split_name, len(features)))


def resolve_paths(argument: Any) -> list[str] | None:
    """Return the absolute paths in `argument`, or None if it holds samples in memory."""
    items = [argument] if isinstance(argument, str | os.PathLike) else argument
    if isinstance(items, list | tuple) and all(isinstance(item, str | os.PathLike) for item in items):
        return [str(Path(item).expanduser().absolute()) for item in items]
    return None


def unpack_argument(argument: Any, split_name: str) -> tuple[Any, list[Any]]:
    """Return the samples of an in-memory split, and its labels and groups."""
    if split_name == "unlabeled":
        return argument, []
    if not (isinstance(argument, tuple) and len(argument) in (2, 3)):
        raise SawtkError(
            f"{split_name} must be a path, a list of paths, or a tuple (images, labels) or (images, labels, groups), "
            f"but is {reprlib.repr(argument)}."
        )
    return argument[0], list(argument[1:])


def convert_columns(columns: list[Any], split_name: str, sample_count: int) -> list[list[str | None]]:
    return [
        convert_to_names(column, f"The {role} of {split_name}", sample_count)
        for role, column in zip(("labels", "groups"), columns, strict=False)
    ]


def convert_to_names(column: Any, description: str, image_count: int) -> list[str | None]:
    """Convert labels or groups of shape (N,) or (N, 1), or one-hot rows, to strings. A missing value is None.

    One-hot rows are named by their column index, or by the column names of a data frame.
    """
    rows = _convert_to_builtin(column)
    if not isinstance(rows, list):
        raise SawtkError(f"{description} must be a sequence or an array, but have the type {type(column).__name__}.")
    if len(rows) != image_count:
        raise SawtkError(f"{description} have the length {len(rows)}, but there are {image_count} images.")
    names = []
    for index, row in enumerate(rows):
        value = row
        while isinstance(value, list) and len(value) == 1:
            value = value[0]
        if isinstance(value, list):
            nonzero = [k for k, entry in enumerate(value) if _format_value(entry) not in (None, "0", "False")]
            if all(value[k] == -1 for k in nonzero):
                value = None
            elif len(nonzero) == 1 and value[nonzero[0]] == 1:
                value = column.columns[nonzero[0]] if hasattr(column, "columns") else nonzero[0]
        if isinstance(value, list | set | Mapping):
            raise SawtkError(
                f"{description} must have the shape (N,) or (N, 1), or be one-hot, but row {index} is "
                f"{reprlib.repr(row)}. Pass one value per image."
            )
        names.append(_format_value(value))
    return names


def _convert_to_builtin(value: Any) -> Any:
    """Convert arrays, tensors, series and data frames, at any depth, to lists of Python scalars."""
    if hasattr(value, "columns"):
        value = value.to_numpy()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | bytes | set | Mapping) or not isinstance(value, Iterable):
        return value
    return [_convert_to_builtin(item) for item in value]


def _format_value(value: Any) -> str | None:
    """Return `value` as a string, or None if it is missing. 1.0 becomes "1", since a NaN makes a column float."""
    if value is None or str(value) in ("<NA>", "NaT") or (isinstance(value, float) and math.isnan(value)):
        return None
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError as error:
            raise SawtkError(f"The label or group {value!r} is not UTF-8. Decode it to a str.") from error
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
