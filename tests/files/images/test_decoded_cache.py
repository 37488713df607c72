import os

import numpy as np
import pytest
from PIL import Image

from sawtk.files.images import decoded_cache
from sawtk.files.images.decoded_cache import load_cached_images


def save_gray_image(path, gray_level, side_length=6):
    Image.new("L", (side_length, side_length), gray_level).save(path)
    return path


@pytest.fixture
def decoded_names(monkeypatch):
    """The names of the files that were decoded."""
    names = []
    open_image = decoded_cache.open_image

    def record_and_open(path, *arguments):
        names.append(path.name)
        return open_image(path, *arguments)

    monkeypatch.setattr(decoded_cache, "open_image", record_and_open)
    return names


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Three readable files, of which the first and the last have equal pixels, and two unreadable files."""
    directory = tmp_path_factory.mktemp("images")
    (directory / "corrupt.png").write_text("not an image")
    for name, gray_level in {"a.png": 1, "b.png": 2, "a.bmp": 1}.items():
        save_gray_image(directory / name, gray_level)
    return [directory / name for name in ("a.png", "corrupt.png", "b.png", "missing.png", "a.bmp")]


@pytest.fixture(scope="module")
def loaded_images(paths, tmp_path_factory):
    return load_cached_images(paths, 4, tmp_path_factory.mktemp("cache"))


def test_indices_select_readable_files(loaded_images):
    assert loaded_images.indices == [0, 2, 4]


def test_rows_contain_resized_pixels_of_readable_files(loaded_images):
    np.testing.assert_array_equal(loaded_images.rows[:], [np.full((4, 4, 3), gray_level) for gray_level in (1, 2, 1)])


def test_digests_are_equal_only_for_equal_pixels(loaded_images):
    assert loaded_images.digests[0] == loaded_images.digests[2] != loaded_images.digests[1]


def test_unreadable_files_are_reported_with_cause(loaded_images, paths):
    assert list(loaded_images.errors_by_path) == [str(paths[1]), str(paths[3])]
    assert "No such file" in loaded_images.errors_by_path[str(paths[3])]


def test_progress_is_reported_after_each_file(tmp_path, paths):
    calls = []
    load_cached_images(paths, 4, tmp_path, lambda *arguments: calls.append(arguments))
    assert calls == [(completed_count, 5) for completed_count in range(1, 6)]


def test_empty_path_list_returns_no_rows(tmp_path):
    assert load_cached_images([], 4, tmp_path).rows.shape == (0, 4, 4, 3)


@pytest.mark.parametrize("side_length", [6, 300])
def test_only_new_and_changed_files_are_decoded(tmp_path, decoded_names, side_length):
    unchanged_path, moved_path, changed_path = (
        save_gray_image(tmp_path / f"{gray_level}.bmp", gray_level, side_length) for gray_level in (1, 2, 3)
    )
    load_cached_images([unchanged_path, moved_path, changed_path], 4, tmp_path / "cache")
    decoded_names.clear()
    original_stat = changed_path.stat()
    os.utime(save_gray_image(changed_path, 9, side_length), ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert changed_path.stat().st_size == original_stat.st_size
    paths = [
        unchanged_path,
        moved_path.rename(tmp_path / "moved.bmp"),
        changed_path,
        save_gray_image(tmp_path / "new.bmp", 4),
    ]
    assert load_cached_images(paths, 4, tmp_path / "cache").rows[:][:, 0, 0, 0].tolist() == [1, 2, 9, 4]
    assert sorted(decoded_names) == ["3.bmp", "new.bmp"]


def test_interrupted_load_resumes_after_last_batch(tmp_path, decoded_names, monkeypatch):
    def raise_interrupt(completed_count, _total):
        if completed_count == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(decoded_cache, "BATCH_BYTES", 1)
    paths = [save_gray_image(tmp_path / f"{gray_level}.png", gray_level) for gray_level in range(3)]
    with pytest.raises(KeyboardInterrupt):
        load_cached_images(paths, 4, tmp_path / "cache", raise_interrupt)
    decoded_names.clear()
    assert load_cached_images(paths, 4, tmp_path / "cache").rows[:][:, 0, 0, 0].tolist() == [0, 1, 2]
    assert decoded_names == ["2.png"]


def test_cache_key_includes_intensity_range(tmp_path):
    Image.new("I;16", (8, 8), 200).save(path := tmp_path / "a.png")
    for white, expected in ((1000, 51), (200, 255)):
        loaded_images = load_cached_images([path], 8, tmp_path, intensity_ranges={"integer": [0, white]})
        assert np.unique(loaded_images.rows[0]).tolist() == [expected]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_distinct_dark_files_have_distinct_digests(tmp_path, dtype):
    arrays = np.zeros((2, 48, 48), dtype)
    arrays[0, 5, 5] = arrays[1, 9, 9] = 1
    paths = [tmp_path / "a.png", tmp_path / "b.png"]
    for path, array in zip(paths, arrays, strict=True):
        Image.fromarray(array).save(path)
    digests = load_cached_images(paths, 8, tmp_path, intensity_ranges={"integer": [0, 65535]}).digests
    assert digests[0] != digests[1]


def test_fixed_rule_excludes_newer_formats_from_pool(tmp_path):
    paths = [tmp_path / name for name in ("a.png", "a.gif", "a.tif")]
    for path, mode in zip(paths, "LLF", strict=True):
        Image.new(mode, (8, 8)).save(path)
    assert load_cached_images(paths, 8, tmp_path, None, "fixed", [None] * 3).indices == [0]
