"""`sawtk calibrate`, and the agreement of `predict`, `sawtk.load` and ONNX on its result."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import toy
from toy.calibration import read_calibration, read_csv_rows, store_calibration
from toy.commands import get_command_error

import sawtk
from sawtk.checkpoints.work_dir import lock_work_dir
from sawtk.files.features import save_features

CLASSES = ["a", "b=c", "d"]


def make_features(count_per_class, seed):
    noise = np.random.default_rng(seed).normal(0, 0.4, (3 * count_per_class, 5))
    return (np.tile(np.eye(3, 5), (count_per_class, 1)) + noise).astype(np.float32), CLASSES * count_per_class


@pytest.fixture(scope="module")
def trained_run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("calibrate")
    labeled = save_features(directory, "labeled", *make_features(10, 0))
    config = toy.make_config() | dict(
        data=dict(type="FeatureFiles", batch_size=dict(labeled=6), labeled=labeled),
        model=dict(type="Supervised", backbone=dict(type="Precomputed"), frozen=True),
    )
    sawtk.train(config, directory / "run")
    return directory / "run"


@pytest.fixture
def uncalibrated_run(trained_run, tmp_path):
    return shutil.copytree(trained_run, tmp_path / "run")


@pytest.fixture
def run(uncalibrated_run):
    fields = {"scale": 8.0, "bias": torch.tensor([0.2, 0, -0.2]), "pool_prior": torch.tensor([0.5, 0.3, 0.2])}
    return store_calibration(uncalibrated_run, with_detector=True, **fields)


def test_calibrate_stores_the_targets_of_the_command_line(cli, run):
    status, stdout, _ = cli("calibrate", run, "--min-recall", "b=c=90%", "--min-precision", "0.9", "a=93.3%")
    assert (status, stdout.count("is promised")) == (0, 3)
    assert read_calibration(run).targets == {"recall": {"b=c": 0.9}, "class_precision": {"a": 0.933}, "precision": 0.9}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--min-recall a=95", "For 95%, write 0.95"),
        ("--min-recall 0.9", "expected CLASS=X"),
        ("--min-recall a=high", "expected a number"),
        ("--min-recall a=0.9 a=0.8", "two values"),
        ("--min-recall x=0.9", "Unknown class"),
        ("--min-precision nan", "between 0 and 1"),
        ("--min-precision 100%", "no number of images"),
        ("--min-precision 0.9 --reset", "remove --reset"),
        ("--min-precision a=0.99 --min-recall a=0.99 --prior pool", "unreachable"),
    ],
)
def test_invalid_target_is_an_error_that_changes_nothing(cli, run, options, message):
    expected = (run / "latest.pth").read_bytes()
    assert message in get_command_error(cli, "calibrate", run, *options.split())
    assert (run / "latest.pth").read_bytes() == expected


def test_calibrate_without_options_prints_the_state_of_a_locked_run(cli, run):
    with lock_work_dir(run):
        assert "No operating point is set" in cli("calibrate", run)[1]


def test_calibrate_does_not_change_a_locked_run(cli, run):
    with lock_work_dir(run):
        assert "A live run" in get_command_error(cli, "calibrate", run, "--reset")


def test_calibrate_without_held_out_predictions_asks_for_val(cli, uncalibrated_run):
    assert "--val" in get_command_error(cli, "calibrate", uncalibrated_run, "--min-precision", "0.9")


def test_new_prior_recomputes_the_thresholds_of_the_stored_targets(run):
    sawtk.calibrate(run, min_recall={"d": 0.95})
    balanced_threshold = read_calibration(run).thresholds.recall[2]
    sawtk.calibrate(run, prior="pool")
    assert read_calibration(run).thresholds.recall[2] < balanced_threshold


def test_reset_removes_the_thresholds_and_keeps_the_prior(run):
    sawtk.calibrate(run, min_precision=0.95, prior="pool")
    sawtk.calibrate(run, reset=True)
    assert (read_calibration(run).thresholds, read_calibration(run).prior) == (None, "pool")


def test_calibrate_replaces_its_section_of_the_report(run):
    (run / "report.html").write_text("<body>original</body>")
    for value in (0.9, 0.95):
        sawtk.calibrate(run, min_precision=value)
    page = (run / "report.html").read_text()
    assert [page.count(text) for text in ("original", "at least 90%", "at least 95%")] == [1, 0, 1]


def test_predict_load_and_onnx_agree(cli, run, tmp_path):
    sawtk.calibrate(run, min_recall={"d": 0.9}, min_precision=0.95, prior="pool")
    features, _ = make_features(40, 1)
    np.save(tmp_path / "new.npy", features)
    expected = sawtk.load(run).predict_details(features)
    assert set(expected.labels) == {"", *CLASSES}

    stdout = cli("predict", run, tmp_path / "new.npy", "--details", "--out", tmp_path / "out.csv")[1]
    assert f"(prior: pool).\nAbstained on {expected.labels.count('')} of 120" in stdout
    rows = read_csv_rows(tmp_path / "out.csv")
    assert "Only label applies them" in cli("export", run, tmp_path / "model.onnx")[1]
    *onnx_scores, onnx_labels = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"features": features})
    csv_scores = [[float(row[name]) for name in (*CLASSES, "confidence", "unknown_score")] for row in rows]
    for scores in (csv_scores, np.column_stack(onnx_scores)):
        np.testing.assert_allclose(scores, np.column_stack(expected[:3]), atol=1e-5)
    assert [row["label"] for row in rows] == [[*CLASSES, ""][label] for label in onnx_labels] == expected.labels


def test_export_has_one_calibrated_output_by_default(run, tmp_path):
    features, _ = make_features(2, 1)
    sawtk.export(run, tmp_path / "model.onnx", prior="pool")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (probabilities,) = session.run(None, {"features": features})
    np.testing.assert_allclose(probabilities, sawtk.load(run, prior="pool").predict_proba(features), atol=1e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["prior"]) == "pool"


def test_export_details_of_an_image_model_without_calibration(finished_run, tmp_path):
    sawtk.export(finished_run, tmp_path / "model.onnx", details=True)
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_outputs()
    assert [output.name for output in outputs] == ["probabilities", "confidence", "unknown_score", "label"]


def test_export_writes_nothing_if_a_label_differs(run, tmp_path, monkeypatch):
    run_session = onnxruntime.InferenceSession.run

    def run_with_changed_labels(*arguments):
        *scores, labels = run_session(*arguments)
        return [*scores, labels + 1]

    monkeypatch.setattr(onnxruntime.InferenceSession, "run", run_with_changed_labels)
    with pytest.raises(sawtk.SawtkError, match="output label differs"):
        sawtk.export(run, tmp_path / "model.onnx", details=True)
    assert not (tmp_path / "model.onnx").exists()


def test_estimated_prior_rejects_few_images(run):
    with pytest.raises(sawtk.SawtkError, match="at least 50 images"):
        sawtk.load(run, prior="estimate").predict(make_features(3, 1)[0])


def test_val_calibrates_a_model_without_its_training_rows(cli, uncalibrated_run, tmp_path):
    training, new = (save_features(tmp_path, "val", *make_features(*arguments)) for arguments in [(10, 0), (50, 1)])
    status, stdout, _ = cli("calibrate", uncalibrated_run, "--val", training, new, "--min-recall", "a=0.9")
    assert (status, len(read_calibration(uncalibrated_run).held_out.labels)) == (0, 150)
    assert "class mix of the --val images" in stdout


def test_val_predictions_are_close_to_those_of_the_calibrated_model(run):
    features, labels = make_features(100, 1)
    sawtk.calibrate(run, val=(features, labels))
    held_out, details = read_calibration(run).held_out, sawtk.load(run).predict_details(features)
    np.testing.assert_allclose(held_out.probabilities, details.probabilities, atol=0.1)
    np.testing.assert_allclose(held_out.unknown_score, details.unknown_score, atol=0.1)


def test_val_applies_the_stored_targets_again(run):
    sawtk.calibrate(run, min_recall={"a": 0.95})
    (result,) = sawtk.calibrate(run, val=make_features(20, 1)).summary.results
    assert (result.target.value, result.image_count, result.is_promised) == (0.95, 20, False)


def test_val_leaves_out_labels_that_are_not_classes(run):
    messages = sawtk.calibrate(run, val=(make_features(10, 1)[0], ["a", "d", "other"] * 10)).messages
    assert "Left out 10 image(s) whose labels are not classes of the model: ['other']." in messages


def test_val_of_one_class_is_rejected(run):
    with pytest.raises(sawtk.SawtkError, match="expected at least 2"):
        sawtk.calibrate(run, val=(make_features(2, 1)[0], ["a"] * 6))
