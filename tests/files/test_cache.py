import pickle
import shutil
import subprocess
import sys

import numpy as np
import pytest

from sawtk.errors import SawtkError
from sawtk.files.cache import RowCache

WRITER_PROGRAM = """
import sys
from sawtk.files.cache import RowCache
cache = RowCache(sys.argv[1], (500,), "int32")
for i in range(0, int(sys.argv[3]), int(sys.argv[2])):
    cache.append([str(i)], [[i] * 500])
    print(i, flush=True)
"""

ROWS = np.arange(24, dtype=np.float16).reshape(4, 2, 3)


def start_writer(directory, step, stop):
    command = [sys.executable, "-c", WRITER_PROGRAM, str(directory), str(step), str(stop)]
    return subprocess.Popen(command, stdout=subprocess.PIPE)


def assert_rows_stored(directory, values):
    rows = RowCache(directory, (500,), "int32").select_rows(map(str, values))
    assert rows[:].tolist() == [[i] * 500 for i in values]


@pytest.fixture
def cache(tmp_path):
    cache = RowCache(tmp_path, (2, 3), np.float16)
    cache.append(list("abcd"), ROWS)
    return cache


@pytest.mark.parametrize("index", [1, -1, slice(1, 3), np.array([[3, 0], [0, 1]]), np.array([], int)])
def test_cached_rows_index_like_an_array(cache, index):
    np.testing.assert_array_equal(cache.select_rows("dacc")[index], ROWS[[3, 0, 2, 2]][index], strict=True)


def test_cached_rows_have_array_shape_and_dtype(cache):
    rows = cache.select_rows("dac")
    assert rows.shape == (3, 2, 3)
    assert rows.dtype == np.float16


def test_cached_rows_can_be_pickled(cache):
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(cache.select_rows("abcd")))[:], ROWS)


def test_append_does_not_replace_stored_row(cache):
    cache.append(["a"], ROWS[1:2])
    np.testing.assert_array_equal(cache.select_rows("a")[0], ROWS[0])


def test_missing_keys_are_ordered_and_distinct(cache):
    assert cache.find_missing_keys("aybxy") == ["y", "x"]


@pytest.mark.usefixtures("cache")
def test_rows_of_different_shape_are_stored_separately(tmp_path):
    assert RowCache(tmp_path, (3, 2), np.float16).find_missing_keys("a") == ["a"]


def test_missing_key_raises_key_error(cache):
    with pytest.raises(KeyError, match="x"):
        cache.select_rows("ax")


@pytest.mark.parametrize("suffix", ["rows", "keys"])
def test_partially_written_row_is_discarded(tmp_path, suffix):
    RowCache(tmp_path, (2,), "uint8").append(["a", "b"], [[1, 1], [2, 2]])
    (path,) = tmp_path.glob(f"*.{suffix}")
    path.write_bytes(path.read_bytes()[:-1])
    cache = RowCache(tmp_path, (2,), "uint8")
    cache.append(["c"], [[3, 3]])
    assert cache.find_missing_keys("abc") == ["b"]
    assert cache.select_rows("ac")[:].tolist() == [[1, 1], [3, 3]]


def test_committed_rows_persist_after_concurrent_writer_is_killed(tmp_path):
    with start_writer(tmp_path, 2, 10**9) as killed_writer, start_writer(tmp_path, 3, 150) as finishing_writer:
        committed_values = [int(killed_writer.stdout.readline()) for _ in range(30)]
        killed_writer.kill()
        finishing_writer.communicate()
    assert_rows_stored(tmp_path, [*committed_values, *range(0, 150, 3)])


def test_full_disk_preserves_earlier_rows(tmp_path):
    resource = pytest.importorskip("resource")
    cache = RowCache(tmp_path, (500,), "int32")
    cache.append(["0"], [[0] * 500])
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        with pytest.raises(SawtkError, match="free space"):
            cache.append(["1", "2"], [[1] * 500, [2] * 500])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert cache.find_missing_keys("012") == ["1", "2"]
    cache.append(["2"], [[2] * 500])
    assert_rows_stored(tmp_path, [0, 2])


def test_keys_are_reloaded_after_cache_is_cleared_and_refilled(tmp_path):
    cache = RowCache(tmp_path / "cache", (), "uint8")
    cache.append(["a"], [1])
    shutil.rmtree(tmp_path / "cache")
    RowCache(tmp_path / "cache", (), "uint8").append(["b", "a"], [2, 1])
    assert cache.select_rows("ab")[:].tolist() == [1, 2]
