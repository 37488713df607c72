"""Collects the inputs of a prediction by a model of precomputed features."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.feature_rows import FeatureRows
from sawtk.files.features import check_width, convert_features, format_row_name, read_features


def collect_features(inputs: Any, expected_width: int) -> tuple[list[str], list[np.ndarray]]:
    """Return the name and the values `[D]` of each row of in-memory features `[N, D]`, a file or a list of files."""
    items = list(inputs) if isinstance(inputs, list | tuple) else [inputs]
    if any(isinstance(item, Image.Image) for item in items):
        raise SawtkError(f"The input is an image, but the model takes features [N, {expected_width}]. Pass those.")
    if all(isinstance(item, str | os.PathLike) for item in items):
        tables = [(str(Path(path).expanduser().absolute()), _load_rows(path)) for path in items]
    else:
        tables = [("features", convert_features(inputs, "features"))]
    for source, features in tables:
        check_width(format_row_name(source, 0), features.shape[1], "the model's training data", expected_width)
    names = [format_row_name(source, index) for source, features in tables for index in range(len(features))]
    return names, [row for _, features in tables for row in features]


def _load_rows(path: str | os.PathLike[str]) -> np.ndarray:
    return FeatureRows.concatenate([read_features(path).features])[:]
