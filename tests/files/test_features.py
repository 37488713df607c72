from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as array_strategies

from sawtk.errors import SawtkError
from sawtk.files.features import convert_features, read_features, save_features


@settings(max_examples=40)
@given(
    array=array_strategies.arrays(
        st.sampled_from(["?", "i1", "u2", "i4", "f2", "f4", ">f4", "f8"]),
        st.tuples(st.integers(0, 4), st.integers(1, 3)),
    )
)
def test_read_features_returns_the_exact_values_or_names_the_first_non_finite_row(tmp_path_factory, array):
    np.savez(path := tmp_path_factory.getbasetemp() / "values.npz", features=array)
    if len(invalid_rows := np.flatnonzero(~np.isfinite(array).all(1))):
        with pytest.raises(SawtkError, match=rf"values.npz\[{invalid_rows[0]}\] has the value"):
            read_features(path)
    else:
        assert read_features(path).features.tolist() == array.tolist()


@settings(max_examples=80)
@given(offset=st.integers(0, 600), deleted_count=st.integers(0, 600), replacement=st.binary(max_size=4))
def test_read_features_rejects_a_damaged_file_or_returns_the_original(
    tmp_path_factory, offset, deleted_count, replacement
):
    directory = tmp_path_factory.getbasetemp()
    contents = Path(save_features(directory, "intact", np.eye(2), ["a", "b"])).read_bytes()
    (directory / "damaged.npz").write_bytes(contents[:offset] + replacement + contents[offset + deleted_count :])
    try:
        is_valid = read_features(directory / "damaged.npz", ["labels"]).features.tolist() == [[1, 0], [0, 1]]
    except SawtkError as error:
        is_valid = "damaged.npz" in str(error) and "\n" not in str(error)
    assert is_valid


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        (dict(features=np.array([[1], [1, 2]], object)), "Python objects"),
        (dict(embeddings=np.eye(2)), "no array named 'features'"),
        (dict(features=np.eye(2), labels=["a"]), r"'labels' in .* has the shape \[1\]"),
        (dict(features=np.array([["1", "2"]])), r"a.npz\[0\] is .* expected a row of real numbers"),
    ],
)
def test_read_features_rejects_invalid_arrays(tmp_path, arrays, expected):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(SawtkError, match=expected):
        read_features(tmp_path / "a.npz", ["labels"])


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([[1, 2], [3, 4], [5]], r"input\[2\] has 1 features, expected 2"),
        ([[1, 2], [3, "x"]], r"input\[1\] is \[3, 'x'\]"),
        (np.array([[1, 2], [3, None]]), r"input\[1\] is \[3, None\]"),
        (np.ones((2, 2), complex), r"input\[0\] is"),
        (np.ones(3), r"shape \[3\]"),
        (None, "input is None"),
    ],
)
def test_convert_features_names_the_invalid_row(values, expected):
    with pytest.raises(SawtkError, match=expected):
        convert_features(values, "input")


@pytest.mark.parametrize(
    "values",
    [
        torch.eye(2, dtype=torch.bfloat16, requires_grad=True),
        list(torch.eye(2, requires_grad=True)),
        np.array([[1, 0.0], [False, 1]], object),
    ],
)
def test_save_features_round_trips_values_and_missing_labels(tmp_path, values):
    table = read_features(save_features(tmp_path, "labeled", values, ["a", None]), ["labels", "groups"])
    assert (table.features.tolist(), table.columns) == ([[1, 0], [0, 1]], {"labels": ["a", ""]})


def test_save_features_names_the_file_by_its_contents(tmp_path):
    first, repeated, changed = (save_features(tmp_path, "labeled", np.eye(2), ["a", label]) for label in "bbc")
    assert first == repeated != changed
