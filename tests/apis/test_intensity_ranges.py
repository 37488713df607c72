"""`load`, `test` and `report` decode images with the intensity ranges that the checkpoint stores."""

import json
import shutil
import zipfile

import numpy as np
import pytest
import torch
import toy
from toy.thermal import make_thermal_config, train_thermal_run, write_thermal_images

import sawtk
from sawtk.checkpoints.format import read_checkpoint


@pytest.fixture(scope="module")
def thermal_run(tmp_path_factory):
    return train_thermal_run(tmp_path_factory.mktemp("thermal"))


def test_predict_applies_the_stored_range(thermal_run):
    assert sawtk.load(thermal_run).predict(thermal_run.parent / "new") == ["cold"] * 4 + ["warm"] * 4


def test_test_applies_the_stored_range(thermal_run, tmp_path):
    shifted_labeled = write_thermal_images(tmp_path / "labeled", {"cold": 30000, "warm": 31500})
    scores = sawtk.test(make_thermal_config(shifted_labeled, str(thermal_run.parent / "new")), thermal_run)
    assert scores["acc"] == 100


def test_report_applies_the_stored_range(thermal_run, tmp_path):
    work_dir = shutil.copytree(thermal_run, tmp_path / "run")
    checkpoint = read_checkpoint(work_dir)
    checkpoint["preprocessing"]["intensity_ranges"] = {"integer": [0, 30]}
    torch.save(checkpoint, work_dir / "latest.pth")
    assert "intensity range of 0 to 30" in sawtk.report(work_dir).read_text()


def test_predict_applies_the_intensity_scaling_of_release_0_1_0_to_its_checkpoints(tmp_path):
    with zipfile.ZipFile(toy.ROOT / "tests/released/0.1.0.zip") as archive:
        archive.extractall(tmp_path, [name for name in archive.namelist() if not name.startswith("runs/")])
    expected = json.loads((tmp_path / "expected.json").read_text())["fit_probabilities"]
    predictor = sawtk.load(tmp_path / "fit", "cpu", precision="float32")
    probabilities = predictor.predict_proba([tmp_path / "images/new" / name for name in expected])
    assert probabilities == pytest.approx(np.array(list(expected.values())), abs=1e-4)
