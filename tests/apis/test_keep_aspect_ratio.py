"""`data.keep_aspect_ratio` pads images in training, and every use of the checkpoint does the same."""

import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from toy.thermal import make_thermal_config

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.datasets.image_files import sample_aspect_ratios
from sawtk.files.images.decode import PADDING_COLOR, decode_image
from sawtk.files.images.decoded_cache import load_cached_images


def write_rectangles(directory, first_level):
    """Write two classes of flat images, which differ only in their aspect ratio."""
    for class_index, (name, size) in enumerate({"square": (32, 32), "wide": (32, 8)}.items()):
        (directory / name).mkdir(parents=True)
        for index in range(4):
            Image.new("L", size, first_level + 4 * index + class_index).save(directory / name / f"{index}.png")
    return str(directory)


@pytest.fixture(scope="module")
def padded_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("padded")
    config = make_thermal_config(write_rectangles(directory / "labeled", 230))
    config["data"]["keep_aspect_ratio"] = True
    write_rectangles(directory / "new", 232)
    sawtk.train(config, directory / "run")
    return directory / "run"


@pytest.mark.parametrize(("shape", "expected_rows"), [((10, 40), [3, 4]), ((15, 40), [2, 3, 4]), ((1, 900), [3])])
def test_decode_image_centers_the_image_on_the_padding_color(shape, expected_rows):
    expected = np.full((8, 8, 3), PADDING_COLOR)
    expected[expected_rows] = 0
    np.testing.assert_array_equal(decode_image(np.zeros(shape, np.uint8), 8, keep_aspect_ratio=True), expected)


def test_decoded_cache_separates_padded_from_stretched_images(tmp_path):
    Image.new("L", (32, 8)).save(path := tmp_path / "wide.png")
    for keep_aspect_ratio in (False, True):
        images = load_cached_images([path], 8, tmp_path, keep_aspect_ratio=keep_aspect_ratio)
        np.testing.assert_array_equal(images.rows[:][0], decode_image(path, 8, None, keep_aspect_ratio))


def test_padded_images_that_differ_only_before_resizing_have_distinct_digests(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(2)]
    for index, path in enumerate(paths):
        image = Image.new("L", (320, 80))
        image.putpixel((index, 0), 1)
        image.save(path)
    assert len(set(load_cached_images(paths, 8, tmp_path, keep_aspect_ratio=True).digests)) == 2


def test_sample_aspect_ratios_omits_unreadable_files(tmp_path):
    for name, size in {"wide.png": (30, 10), "tall.png": (10, 20)}.items():
        Image.new("L", size).save(tmp_path / name)
    assert sample_aspect_ratios([str(tmp_path / name) for name in ("wide.png", "absent.png", "tall.png")]) == [3, 2]


def test_predict_pads_the_images(padded_run):
    assert sawtk.load(padded_run).predict(padded_run.parent / "new") == ["square"] * 4 + ["wide"] * 4


def test_test_pads_the_images_if_the_config_does_not(padded_run):
    config = make_thermal_config(str(padded_run.parent / "labeled"), str(padded_run.parent / "new"))
    config["data"]["keep_aspect_ratio"] = False
    assert sawtk.test(config | {"work_dir": str(padded_run.parent / "test")}, padded_run)["acc"] == 100


def test_report_stretches_the_images_if_the_checkpoint_has_no_value(padded_run, tmp_path):
    work_dir = shutil.copytree(padded_run, tmp_path / "run")
    padded_report = sawtk.report(work_dir).read_text()
    checkpoint = read_checkpoint(work_dir)
    del checkpoint["preprocessing"]["keep_aspect_ratio"]
    torch.save(checkpoint, work_dir / "latest.pth")
    stretched_report = sawtk.report(work_dir).read_text()
    assert "Augmented views" in stretched_report
    assert stretched_report != padded_report


def test_export_stores_the_option(padded_run, tmp_path):
    sawtk.export(padded_run, tmp_path / "model.onnx")
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(metadata["preprocessing"])["keep_aspect_ratio"] is True
    assert "image_size" not in metadata
