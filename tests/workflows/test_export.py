"""The ONNX export, and the code in docs/own-data.md that runs the exported model."""

import json
import re
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile
import toy
from PIL import Image
from toy.commands import get_command_error
from toy.thermal import train_thermal_run

import sawtk
from sawtk.files.images.decode import decode_image, describe_preprocessing

PIXELS = np.asarray(Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)).resize((90, 70)))
PIXELS_16_BIT = PIXELS.astype(np.uint16) * 16
ALPHA = np.broadcast_to(np.linspace(0, 255, 90).astype(np.uint8), (70, 90))
ORIENTATION_TAG = 274
ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[ORIENTATION_TAG] = 6
IMAGE_WRITERS = {
    "rotated.jpg": lambda path: Image.fromarray(PIXELS).save(path, exif=ROTATED_EXIF),
    "odd_padding.jpg": lambda path: Image.fromarray(PIXELS).resize((403, 233)).save(path, exif=ROTATED_EXIF),
    "rotated.tif": lambda path: Image.fromarray(PIXELS).save(path, exif=ROTATED_EXIF),
    "cmyk.jpg": lambda path: Image.fromarray(PIXELS).convert("CMYK").save(path),
    "rgba.png": lambda path: Image.fromarray(np.dstack([PIXELS, ALPHA])).save(path),
    "palette.gif": lambda path: Image.fromarray(PIXELS).convert("P").save(path, transparency=int(PIXELS[0, 0, 0])),
    "bilevel.pbm": lambda path: Image.fromarray(PIXELS).convert("1").save(path),
    "rgb.ppm": lambda path: Image.fromarray(PIXELS).save(path),
    "rgb.avif": lambda path: Image.fromarray(PIXELS).save(path),
    "gray16.png": lambda path: Image.fromarray(PIXELS_16_BIT[..., 0]).save(path, exif=ROTATED_EXIF),
    "gray16.pgm": lambda path: cv2.imwrite(path, PIXELS_16_BIT[..., 0]),
    "rgb16.ppm": lambda path: cv2.imwrite(path, PIXELS_16_BIT),
    "rgba16.png": lambda path: cv2.imwrite(path, np.dstack([PIXELS_16_BIT, ALPHA * np.uint16(257)])),
    "rgb16.tif": lambda path: tifffile.imwrite(
        path, PIXELS_16_BIT, compression="lzw", extratags=[(ORIENTATION_TAG, "H", 1, 6)]
    ),
    "inverted16.tif": lambda path: tifffile.imwrite(path, ~PIXELS_16_BIT[..., 0], photometric="miniswhite"),
    "premultiplied16.tif": lambda path: tifffile.imwrite(
        path, np.dstack([PIXELS_16_BIT // 2, np.full_like(PIXELS_16_BIT[..., 0], 32768)]), extrasamples=["assocalpha"]
    ),
    "float.tif": lambda path: tifffile.imwrite(path, np.where(PIXELS < 30, np.nan, PIXELS / 255), photometric="rgb"),
}


def read_example_code():
    blocks = re.findall(r"```python\n(.*?)```", (toy.ROOT / "docs/own-data.md").read_text(), re.S)
    return next(block for block in blocks if "InferenceSession" in block)


@pytest.mark.parametrize("keep_aspect_ratio", [False, True], ids=["stretched", "padded"])
@pytest.mark.parametrize("ranges", [{"integer": [100, 4095]}, "fixed"], ids=["measured", "fixed"])
@pytest.mark.parametrize("name", IMAGE_WRITERS)
def test_onnx_example_preprocesses_like_the_decoder(tmp_path, name, ranges, keep_aspect_ratio):
    IMAGE_WRITERS[name](tmp_path / name)
    code = read_example_code()
    namespace = {"rules": json.loads(json.dumps(describe_preprocessing(16, ranges, keep_aspect_ratio)))}
    exec(code[: code.index("session =")] + code[code.index("def ") : code.index("arrays =")], namespace)
    expected = decode_image(tmp_path / name, 16, ranges, keep_aspect_ratio).astype(int)
    assert np.abs(namespace["preprocess"](tmp_path / name) - expected).max() <= 1


@pytest.fixture(scope="module")
def thermal_run(tmp_path_factory):
    return train_thermal_run(tmp_path_factory.mktemp("thermal"))


@pytest.fixture(scope="module")
def external_data_directory(thermal_run, tmp_path_factory):
    """A directory that holds an export with external data, and was moved after the export."""
    directory = tmp_path_factory.mktemp("external_data")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr("sawtk.workflows.export.MAX_EMBEDDED_BYTES", 0)
        sawtk.export(thermal_run, directory / "export/model.onnx")
    return (directory / "export").rename(directory / "moved")


def test_export_writes_large_weights_to_a_data_file(external_data_directory):
    assert sorted(path.name for path in external_data_directory.iterdir()) == ["model.onnx", "model.onnx.data"]
    assert (external_data_directory / "model.onnx.data").stat().st_size > 0


def test_onnx_example_matches_predictor_with_external_data(external_data_directory, thermal_run, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(external_data_directory, tmp_path / "deployment"))
    shutil.copytree(thermal_run.parent / "new/warm", "images/new")
    exec(read_example_code(), namespace := {})
    expected = sawtk.load(thermal_run, precision="float32").predict_proba(next(Path("images/new").iterdir()))
    assert namespace["probabilities"] == pytest.approx(expected, abs=1e-3)


def test_export_without_onnxruntime_names_all_required_packages(cli, thermal_run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    error = get_command_error(cli, "export", thermal_run, tmp_path / "model.onnx")
    assert "pip install onnxruntime onnx onnxscript" in error
