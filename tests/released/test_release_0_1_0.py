"""The work directories of release 0.1.0 must load, resume and predict unchanged. See `generate_fixtures.py`."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch

import sawtk
from sawtk.algorithms import FixMatch
from sawtk.checkpoints.record import read_record
from sawtk.config.diff import diff_configs
from sawtk.workflows.load_config import load_run_config

ARCHIVE = Path(__file__).with_name("0.1.0.zip")
EXPECTED = json.loads(zipfile.Path(ARCHIVE, "expected.json").read_bytes())
BASE_CONFIG = EXPECTED["base_config"]
# Processors round differently. OpenCV's warps and blends can also differ by one level between processors.
TOLERANCE = 2e-3
RAND_AUGMENT_TOLERANCE = 3e-2


@pytest.fixture(scope="module")
def fixture_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    shutil.unpack_archive(ARCHIVE, directory)
    return directory


@pytest.fixture(scope="module")
def images():
    with np.load(Path(sawtk.__file__).parent / "datasets/sample/fashion.npz") as sample:
        return sample["t10k-images-idx3-ubyte"][:4]


@pytest.fixture
def copy_work_dir(fixture_directory, tmp_path):
    return lambda name: shutil.copytree(fixture_directory / name, tmp_path / "copy")


def predict_probabilities(work_dir, images):
    return sawtk.load(work_dir, "cpu", precision="float32").predict_proba(images)


def read_state_shapes(work_dir):
    return {key: tensor.shape for key, tensor in torch.load(work_dir / "latest.pth")["algorithm"].items()}


def assert_expected_losses(record, case):
    losses = [[epoch[f"loss_{term}"] for term in ("labeled", "unlabeled", "other")] for epoch in record["history"]]
    tolerance = RAND_AUGMENT_TOLERANCE if case.startswith("RandAugment") else TOLERANCE
    np.testing.assert_allclose(losses, EXPECTED["runs"][case]["losses"], rtol=tolerance, atol=1e-5)


@pytest.mark.parametrize("case", EXPECTED["runs"])
def test_stopped_run_predicts_the_released_probabilities(fixture_directory, images, case):
    probabilities = predict_probabilities(fixture_directory / "runs" / case, images)
    np.testing.assert_allclose(probabilities, EXPECTED["runs"][case]["stopped_probabilities"], atol=1e-5)


@pytest.mark.parametrize("case", EXPECTED["runs"])
def test_stopped_run_resumes_to_the_released_result(copy_work_dir, images, case):
    work_dir = copy_work_dir(f"runs/{case}")
    assert_expected_losses(sawtk.train(work_dir / "resolved_config.py", work_dir, resume=True), case)
    expected = EXPECTED["runs"][case]["final_probabilities"]
    np.testing.assert_allclose(predict_probabilities(work_dir, images), expected, atol=TOLERANCE)


@pytest.mark.parametrize("case", EXPECTED["runs"])
def test_new_run_of_the_stored_config_has_the_same_losses_and_state_keys(fixture_directory, tmp_path, case):
    stored_directory = fixture_directory / "runs" / case
    assert_expected_losses(sawtk.train(read_record(stored_directory)["config"], tmp_path), case)
    assert read_state_shapes(tmp_path) == read_state_shapes(stored_directory)


@pytest.mark.parametrize("case", EXPECTED["runs"])
def test_defaults_are_those_of_the_release(fixture_directory, case):
    """A deliberate change of a default updates this test and the changelog, never the table of format 1."""
    config = load_run_config(BASE_CONFIG, EXPECTED["runs"][case]["overrides"]).to_dict()
    assert diff_configs(read_record(fixture_directory / "runs" / case)["config"], config) == []


def test_resume_keeps_the_released_default_after_it_changes(copy_work_dir, monkeypatch):
    monkeypatch.setattr(FixMatch.__init__, "__defaults__", (0.95, 1.0, 2, "ema"))
    record = sawtk.train(BASE_CONFIG, copy_work_dir("runs/FixMatch"), True, EXPECTED["runs"]["FixMatch"]["overrides"])
    assert_expected_losses(record, "FixMatch")
    assert record["config"]["model"]["teacher"] == "live"


def test_calibrated_run_resumes_to_the_released_result(copy_work_dir):
    work_dir = copy_work_dir("runs/FixMatch")
    classes = sawtk.load(work_dir).classes
    noise = np.random.default_rng(0).integers(0, 256, (2 * len(classes), 28, 28), np.uint8)
    assert sawtk.calibrate(work_dir, val=(noise, classes * 2)).summary.class_counts.sum() == len(noise)
    assert_expected_losses(sawtk.train(work_dir / "resolved_config.py", work_dir, resume=True), "FixMatch")


def test_stopped_run_has_a_report(copy_work_dir):
    assert "Confusion matrix" in sawtk.report(copy_work_dir("runs/CReST")).read_text()


@pytest.mark.parametrize("file_name", EXPECTED["fit_probabilities"])
def test_fit_directory_predicts_the_released_probabilities(fixture_directory, file_name):
    (probabilities,) = predict_probabilities(fixture_directory / "fit", fixture_directory / "images/new" / file_name)
    np.testing.assert_allclose(probabilities, EXPECTED["fit_probabilities"][file_name], atol=1e-4)


def test_fit_directory_has_a_report_with_its_comparison(copy_work_dir):
    assert "FixMatch+PoolPrior" in sawtk.report(copy_work_dir("fit")).read_text()


def test_fit_directory_resumes_after_its_inputs_moved(fixture_directory, copy_work_dir):
    work_dir = copy_work_dir("fit")
    overrides = {
        "data.files": {split: fixture_directory / "images" / split for split in ("labeled", "unlabeled")},
        "model.backbone.weights": fixture_directory / "backbone.pth",
        "train_cfg.max_epochs": 3,
    }
    stored_history = read_record(work_dir)["history"]
    record = sawtk.train(work_dir / "config.py", work_dir, resume=True, overrides=overrides)
    assert record["history"][:2] == stored_history
    assert record["steps"] == 45


def test_fit_directory_is_tested_without_inferred_groups(fixture_directory, tmp_path):
    labeled_directory = shutil.copytree(fixture_directory / "images/labeled", tmp_path / "labeled")
    for class_directory in list(labeled_directory.iterdir()):
        for index, path in enumerate(sorted(class_directory.iterdir())[:4]):
            split_name = "labeled" if index < 2 else "val"
            directory = tmp_path / split_name / class_directory.name / f"batch_{index % 2}"
            directory.mkdir(parents=True)
            path.rename(directory / path.name)
    overrides = {
        "data.files": {"labeled": labeled_directory, "unlabeled": None, "val": tmp_path / "val"},
        "data.cache_dir": tmp_path / "cache",
    }
    scores = sawtk.test(fixture_directory / "fit/config.py", fixture_directory / "fit", overrides)
    assert sum(count for _, _, count in scores["confusion"]) == 2 * len(scores["recall"])
