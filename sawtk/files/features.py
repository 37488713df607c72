"""Validates, reads and writes precomputed features: one row of real numbers per sample."""

import hashlib
import os
import reprlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sawtk.errors import SawtkError, summarize_error
from sawtk.files import large_arrays
from sawtk.files.atomic import atomic_write, wrap_write_errors
from sawtk.files.large_arrays import REAL_KINDS, FileMatrix, iter_row_slices, open_large_matrix

FEATURE_SUFFIXES = (".npy", ".npz")


class FeatureTable(NamedTuple):
    """The contents of a feature file."""

    features: np.ndarray | FileMatrix
    """Finite numbers `[N, D]` of any real type. A large matrix stays on disk."""
    columns: dict[str, list[str]]
    """The requested arrays that the file has, such as `labels`, as N strings. A missing value is empty or `nan`."""


def format_row_name(source: object, index: int) -> str:
    """Return the name of a row in messages and in the `path` column of CSV files."""
    return f"{source}[{index}]"


def is_feature_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and Path(value).suffix.lower() in FEATURE_SUFFIXES


def get_float_type(dtype: np.dtype) -> np.dtype:
    """Return float32 if that type holds every value of `dtype`, and otherwise float64."""
    return np.dtype(np.float32 if np.can_cast(dtype, np.float32) else np.float64)


def convert_features(values: Any, source: object) -> np.ndarray:
    """Return the result of `validate_features` as contiguous rows of its `get_float_type`."""
    array = validate_features(values, source)
    return np.ascontiguousarray(array, get_float_type(array.dtype))


def validate_features(values: Any, source: object) -> np.ndarray:
    """Return an array, a tensor, a data frame or a list of rows as finite numbers `[N, D]`, if possible without a copy.

    Args:
        source: The name of `values` in error messages.
    """
    array = _convert_to_array(values)
    if array.ndim and len(array) and array.dtype.kind not in REAL_KINDS:
        array = _stack_rows(array, source)
    if array.ndim != 2 or not array.shape[1] or array.dtype.kind not in REAL_KINDS:
        description = f"has the shape {list(array.shape)}" if array.ndim else f"is {reprlib.repr(values)}"
        raise SawtkError(
            f"{source} {description}, expected features [N, D]: one row of numbers per sample, not images."
        )
    _check_finite(array, source)
    return array


def _check_finite(features: np.ndarray | FileMatrix, source: object) -> None:
    for rows in iter_row_slices(features.shape):
        chunk = features[rows].astype(get_float_type(features.dtype), copy=False)
        if not (is_finite := np.isfinite(chunk)).all():
            row, column = divmod(int(is_finite.argmin()), chunk.shape[1])
            raise SawtkError(
                f"{format_row_name(source, rows.start + row)} has the value {chunk[row, column]} in column {column}, "
                "expected a finite number. Correct or remove that row."
            )


def _convert_to_array(values: Any) -> np.ndarray:
    """Return `values` as a numeric array, or as an object array if they are ragged or not all real numbers."""
    if hasattr(values, "detach"):  # A tensor. NumPy has no bfloat16.
        values = values.detach().cpu()
        if values.is_floating_point() and values.element_size() < 4 and str(values.dtype) != "torch.float16":
            values = values.float()
    if isinstance(values, list | tuple):
        try:
            if (array := np.asarray(values)).dtype.kind in REAL_KINDS:
                return array
        except (ValueError, TypeError, RuntimeError):  # Ragged rows, or tensors that NumPy cannot read.
            pass
        return np.fromiter(values, object)
    return np.asarray(values)


def _stack_rows(rows: np.ndarray, source: object) -> np.ndarray:
    """Convert each row separately, so that an error names the first invalid one."""
    arrays: list[np.ndarray] = []
    for index, row in enumerate(rows):
        values = row.tolist() if isinstance(row, np.ndarray) and row.dtype == object else row
        array = _convert_to_array(values)
        if array.ndim != 1 or array.dtype.kind not in REAL_KINDS:
            raise SawtkError(
                f"{format_row_name(source, index)} is {' '.join(reprlib.repr(values).split())}, expected a row of "
                "real numbers. Pass features [N, D], without images, text or missing values."
            )
        if arrays:
            check_width(format_row_name(source, index), len(array), format_row_name(source, 0), len(arrays[0]))
        arrays.append(array)
    return np.stack(arrays)


def check_width(source: object, width: int, reference: object, expected_width: int) -> None:
    """Reject rows of `source` whose number of features differs from that of `reference`."""
    if width != expected_width:
        raise SawtkError(
            f"{source} has {width} features, expected {expected_width} as in {reference}. "
            "Compute all rows with the same model."
        )


def read_features(path: str | os.PathLike[str], column_names: Sequence[str] = ()) -> FeatureTable:
    """Read an .npy file, or the `features` and the `column_names` of an .npz file. Nothing is unpickled."""
    if not is_feature_path(path):
        raise SawtkError(f"{path} is not an .npy or .npz file, expected features [N, D]. Pass features, not images.")
    arrays = _read_arrays(path, ("features", *column_names))
    if "features" not in arrays:
        raise SawtkError(f"{path} has no array named 'features'. Write it with numpy.savez(path, features=...).")
    if isinstance(features := arrays.pop("features"), FileMatrix):
        _check_finite(features, path)
    else:
        features = validate_features(features, path)
    columns = {name: _convert_column(array, f"{name!r} in {path}", len(features)) for name, array in arrays.items()}
    return FeatureTable(features, columns)


def _read_arrays(path: str | os.PathLike[str], names: Sequence[str]) -> dict[str, Any]:
    """Return the arrays of `names` that the file has. Large `features` are a `FileMatrix`."""
    try:
        file_path = Path(path).expanduser()
        if matrix := open_large_matrix(file_path, None, "features"):
            return {"features": matrix}
        with file_path.open("rb") as file:
            contents = np.load(file, allow_pickle=False)
            if isinstance(contents, np.ndarray):
                return {"features": contents}
            matrices = {"features": open_large_matrix(file_path, contents.zip, "features")}
            return {name: matrices.get(name) or np.asarray(contents[name]) for name in names if name in contents}
    except SawtkError:
        raise
    except Exception as error:  # NumPy and zipfile raise many exception types for corrupt files.
        if isinstance(error, OSError) and error.strerror:
            cause = f"{error.strerror}. Check the path and its permissions."
        elif "allow_pickle" in str(error):
            cause = (
                "it holds Python objects, such as ragged rows or None, or is not a NumPy file. "
                "Save features as one numeric array, and labels and groups with dtype=str."
            )
        else:
            cause = f"it is truncated or damaged ({summarize_error(error)[:-1]}). Write it again."
        raise SawtkError(f"Cannot read {path}: {cause}") from error


def _convert_column(array: np.ndarray, description: str, row_count: int) -> list[str]:
    """Return labels or groups as strings. 1.0 becomes "1", since a NaN makes a column float."""
    if array.shape not in ((row_count,), (row_count, 1)) or array.dtype.kind not in f"US{REAL_KINDS}":
        raise SawtkError(
            f"{description} has the shape {list(array.shape)} and the type {array.dtype}, "
            f"expected [{row_count}] strings or numbers. Store one value per row of features."
        )
    values = array.ravel().tolist()
    if array.dtype.kind == "S":
        return [value.decode(errors="backslashreplace") for value in values]
    return [str(value).removesuffix(".0") if array.dtype.kind == "f" else str(value) for value in values]


def save_features(
    output_directory: str | os.PathLike[str],
    split_name: str,
    features: Any,
    labels: Sequence[str | None] | None = None,
    groups: Sequence[str | None] | None = None,
) -> str:
    """Write `<split_name>_<hash of the contents>.npz` for `FeatureFiles`, and return its absolute path.

    Args:
        features: An array, a tensor, a data frame or a list of rows, `[N, D]`.
        labels: N class names, with None for an unlabeled row.
        groups: N group names, with None for a row without a group.
    """
    features = validate_features(features, split_name)
    is_large = features.size > large_arrays.MAX_IN_MEMORY_VALUES  # A conversion would copy the whole array.
    arrays: dict[str, Any] = {"features": features if is_large else convert_features(features, split_name)}
    for name, column in {"labels": labels, "groups": groups}.items():
        if column is not None:
            arrays[name] = np.array(["" if value is None else value for value in column], str)
            _convert_column(arrays[name], f"{name!r} of {split_name}", len(arrays["features"]))
    staged_path = Path(output_directory, f".{split_name}.npz")
    with atomic_write(staged_path) as file:
        np.savez(file, **arrays)
    with wrap_write_errors(staged_path):
        with staged_path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()[:24]
        path = staged_path.replace(staged_path.with_name(f"{split_name}_{digest}.npz")).absolute()
    return str(path)
