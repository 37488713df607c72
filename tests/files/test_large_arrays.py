import os
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from sawtk.datasets.feature_files import FeatureFiles
from sawtk.errors import SawtkError
from sawtk.files.features import read_features, save_features
from sawtk.files.large_arrays import FileMatrix
from sawtk.inference.feature_inputs import collect_features

MATRIX = np.arange(35.0).reshape(7, 5)


@pytest.fixture(autouse=True)
def lower_size_limit(monkeypatch):
    monkeypatch.setattr("sawtk.files.large_arrays.MAX_IN_MEMORY_VALUES", 20)
    monkeypatch.setattr("sawtk.files.large_arrays._TRANSPOSE_CHUNK_VALUES", 15)


def save_matrix(directory, matrix, file_format="savez"):
    if file_format == "save":
        np.save(path := directory / "pool.npy", matrix)
    else:
        getattr(np, file_format)(path := directory / "pool.npz", groups=np.arange(len(matrix)), features=matrix)
    return path


@pytest.mark.parametrize("file_format", ["save", "savez", "savez_compressed"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", ["f2", "f4", ">f8", "i1"])
def test_large_matrix_returns_the_requested_rows(tmp_path, file_format, order, dtype):
    matrix = read_features(save_matrix(tmp_path, MATRIX.astype(dtype, order), file_format)).features
    assert isinstance(matrix, FileMatrix)
    for index in (slice(None), np.array([6, 0, 1, 2, 2, 4]), np.array([], int)):
        assert matrix[index].tolist() == MATRIX[index].tolist()


def test_non_finite_value_beyond_the_first_chunk_is_located(tmp_path):
    matrix = np.zeros((1000, 400), np.float16)
    matrix[900, 3] = np.inf
    with pytest.raises(SawtkError, match=r"pool.npz\[900\] has the value inf in column 3"):
        read_features(save_matrix(tmp_path, matrix))


def test_changed_byte_in_an_archive_is_rejected(tmp_path):
    contents = bytearray((path := save_matrix(tmp_path, np.zeros((1000, 5)))).read_bytes())
    contents[30000] = 1
    path.write_bytes(contents)
    with pytest.raises(SawtkError, match=r"pool.npz: it is truncated or damaged"):
        read_features(path)


@pytest.mark.parametrize("is_archived", [False, True])
def test_truncated_array_is_rejected(tmp_path, is_archived):
    path = save_matrix(tmp_path, MATRIX, "save")
    os.truncate(path, path.stat().st_size - 8)
    if is_archived:
        with zipfile.ZipFile(path := tmp_path / "pool.npz", "w") as archive:
            archive.write(tmp_path / "pool.npy", "features.npy")
    with pytest.raises(SawtkError, match=f"{path.name}: it is truncated"):
        read_features(path)


def test_file_that_is_overwritten_while_in_use_is_rejected(tmp_path):
    matrix = read_features(save_matrix(tmp_path, MATRIX)).features
    save_matrix(tmp_path, np.ones((9, 5)))
    with pytest.raises(SawtkError, match="modified while in use"):
        matrix[:1]


def test_splits_on_disk_equal_those_in_memory(tmp_path, monkeypatch):
    labeled = save_features(tmp_path, "labeled", MATRIX[:3].astype("f4"), ["a", None, "b"])
    dataset = FeatureFiles(labeled, str(save_matrix(tmp_path, MATRIX.astype("f2"))))
    on_disk = dataset.load()
    monkeypatch.undo()
    in_memory = dataset.load()
    assert isinstance(in_memory.images, np.ndarray)
    assert not isinstance(on_disk.images, np.ndarray)
    np.testing.assert_array_equal(on_disk.images[:], in_memory.images, strict=True)
    assert (on_disk.digest, on_disk.names) == (in_memory.digest, in_memory.names)


def test_collect_features_reads_a_large_file_as_floats(tmp_path):
    _, rows = collect_features(save_matrix(tmp_path, MATRIX.astype("i1"), "save"), 5)
    np.testing.assert_array_equal(np.stack(rows), MATRIX.astype("f4"), strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
def test_saving_and_loading_a_pool_makes_no_whole_copy(tmp_path, monkeypatch, order):
    monkeypatch.setattr("sawtk.files.large_arrays._TRANSPOSE_CHUNK_VALUES", 2**20)
    pool = np.asarray(np.random.default_rng(0).random((4096, 4096), np.float32), order=order)
    labeled = save_features(tmp_path, "labeled", pool[:2], ["a", "b"])
    tracemalloc.start()
    try:
        FeatureFiles(labeled, path := save_features(tmp_path, "unlabeled", pool)).load()
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    Path(path).unlink()
    assert peak_bytes < 0.7 * pool.nbytes
