"""Checks `fit`'s calibration, unknown score, doubtful labels and suggestions, on Gaussian features."""

import json
import re
from unittest import mock

import numpy as np
import onnxruntime
import pytest
from toy.calibration import read_calibration, read_csv_rows

import sawtk
from sawtk.checkpoints.format import read_checkpoint

CLASSES = np.array(["common", "medium", "rare", "new"])
POOL_COUNTS = (300, 100, 40, 150)
FLIPPED_INDICES = [0, 1, 130]
TRAINING_OVERRIDES = {"train_cfg": dict(max_epochs=2, iters_per_epoch=30)}


def sample_rows(counts, seed):
    """Return features and class names. The known classes overlap, and the class `new` is far from them."""
    labels = np.repeat(np.arange(len(counts)), counts)
    centers = np.eye(4, 24) * np.array([2.5, 2.5, 2.5, 20])[:, None] + 5 * np.eye(24)[-1]
    return centers[labels] + np.random.default_rng(seed).normal(size=(len(labels), 24)), CLASSES[labels]


def fit_model(work_dir, pool_counts=POOL_COUNTS, labeled_counts=(120, 60, 20), **options):
    features, labels = sample_rows(labeled_counts, 0)
    features[FLIPPED_INDICES, (labels[FLIPPED_INDICES] == "medium").astype(int)] += (
        3  # These images are unambiguous, so their labels are clearly wrong.
    )
    labels[FLIPPED_INDICES] = "rare"
    messages = []
    sawtk.fit((features, labels), sample_rows(pool_counts, 1)[0], work_dir=work_dir, log_fn=messages.append, **options)
    return "\n".join(messages)


def get_row_index(row):
    return int(row["path"].rpartition("[")[2][:-1])


@pytest.fixture(scope="module")
def work_dir(tmp_path_factory):
    work_dir = tmp_path_factory.mktemp("fit")
    fit_model(work_dir, label_budget=30)
    return work_dir


def test_confidence_is_calibrated(tmp_path):
    fit_model(tmp_path, labeled_counts=(360, 180, 60))
    assert sawtk.evaluate(tmp_path, sample_rows((1200, 600, 200), 2))["ece"] < 5


def test_confidence_is_low_for_an_unknown_class(work_dir):
    assert sawtk.load(work_dir).predict_details(sample_rows((0, 0, 0, 50), 2)[0]).confidence.max() < 0.1


def test_onnx_outputs_equal_those_of_load(work_dir, tmp_path):
    features = sample_rows((10, 10, 10, 10), 2)[0].astype(np.float32)
    sawtk.export(work_dir, tmp_path / "model.onnx", details=True)
    names = ["probabilities", "confidence", "unknown_score"]
    outputs = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(names, {"features": features})
    details = sawtk.load(work_dir).predict_details(features)
    np.testing.assert_allclose(np.column_stack(outputs), np.column_stack(details[:3]), atol=1e-4)


def test_flipped_labels_lead_the_label_issues(work_dir):
    assert sorted(map(get_row_index, read_csv_rows(work_dir / "label_issues.csv")[:3])) == FLIPPED_INDICES


def test_list_to_label_has_the_budget_of_distinct_rows(work_dir):
    rows = read_csv_rows(work_dir / "to_label.csv")
    assert len(rows) == len(set(map(get_row_index, rows))) == 30


def test_list_to_label_has_a_cluster_of_the_new_class(work_dir):
    rows = [row for row in read_csv_rows(work_dir / "to_label.csv") if row["cluster"]]
    assert [(row["cluster"], get_row_index(row) >= 440) for row in rows] == [("1", True)] * 4


def test_report_has_intervals_around_the_pool_counts(work_dir):
    intervals = re.findall(r"<td>(\d+) to (\d+)</td>", (work_dir / "report.html").read_text())
    assert [int(low) <= count <= int(high) for (low, high), count in zip(intervals, POOL_COUNTS, strict=False)] == [
        True
    ] * 3


def test_rebuilt_report_equals_that_of_fit(work_dir):
    expected = (work_dir / "report.html").read_text()
    assert sawtk.report(work_dir).read_text() == expected


def test_report_takes_another_label_budget(tmp_path):
    fit_model(tmp_path)
    sawtk.report(tmp_path, label_budget=7)
    assert len(read_csv_rows(tmp_path / "to_label.csv")) == 7


def test_unknown_rows_do_not_change_a_probe_with_the_pool(work_dir, tmp_path):
    config = read_checkpoint(work_dir)["config"]
    probabilities = []
    for name, pool_counts in {"clean": POOL_COUNTS[:3], "mixed": (*POOL_COUNTS[:3], 440)}.items():
        np.savez(tmp_path / f"{name}.npz", features=sample_rows(pool_counts, 1)[0])
        config["data"]["unlabeled"] = str(tmp_path / f"{name}.npz")
        config["default_hooks"] |= {"probe": {"use_pool": True}, "report": None}
        sawtk.train(config, tmp_path / name)
        probabilities.append(sawtk.load(tmp_path / name).predict_proba(sample_rows((50, 50, 50), 2)[0]))
    np.testing.assert_allclose(*probabilities, atol=0.03)


def test_unknown_rows_are_withheld_from_gradient_steps_but_reported(tmp_path):
    log = fit_model(tmp_path, overrides=TRAINING_OVERRIDES)
    pool_size = len(read_checkpoint(tmp_path)["algorithm"]["tally.table"])
    assert pool_size == pytest.approx(440, abs=10)
    assert "of 590 unlabeled images resemble no labeled one" in log


@pytest.mark.parametrize("labeled_counts", [(120, 60, 20), (130, 60, 30)])
def test_refit_keeps_the_targets(tmp_path, labeled_counts):
    fit_model(tmp_path)
    sawtk.calibrate(tmp_path, min_recall={"medium": 0.9})
    fit_model(tmp_path, labeled_counts=labeled_counts)
    calibration = read_calibration(tmp_path)
    assert calibration.targets["recall"] == {"medium": 0.9}
    assert calibration.thresholds.recall[1] < 0.5


def test_resuming_a_finished_fit_keeps_its_calibration(tmp_path):
    fit_model(tmp_path)
    expected_scale = read_calibration(tmp_path).scale
    sawtk.train(tmp_path / "resolved_config.py", tmp_path, resume=True)
    assert read_calibration(tmp_path).scale == expected_scale


def test_another_label_budget_keeps_the_model(tmp_path):
    fit_model(tmp_path)
    fit_model(tmp_path, label_budget=9)
    assert not (tmp_path / "previous").exists()
    assert json.loads((tmp_path / "comparison.json").read_text())["label_budget"] == 9


def test_unknown_rows_without_a_tight_cluster_are_suggested(tmp_path):
    scattered_rows = 10 * np.random.default_rng(3).normal(size=(60, 24))
    pool = np.concatenate([sample_rows((100, 100, 100), 1)[0], scattered_rows])
    sawtk.fit(sample_rows((60, 60, 60), 0), pool, work_dir=tmp_path, log_fn=len)
    assert sum(get_row_index(row) >= 300 for row in read_csv_rows(tmp_path / "to_label.csv")) >= 4


def test_refit_without_a_pool_removes_the_unedited_list(tmp_path):
    fit_model(tmp_path)
    sawtk.fit(sample_rows((60, 60, 60), 0), work_dir=tmp_path, log_fn=len)
    assert not (tmp_path / "to_label.csv").exists()


def test_interrupted_refit_takes_the_latest_targets(tmp_path):
    fit_model(tmp_path)
    sawtk.calibrate(tmp_path, min_precision=0.7)
    interruption = mock.patch("sawtk.workflows.fit.results.commit_results", side_effect=KeyboardInterrupt)
    with interruption, pytest.raises(KeyboardInterrupt):
        fit_model(tmp_path, labeled_counts=(130, 60, 30))
    sawtk.calibrate(tmp_path, min_recall={"medium": 0.8})
    fit_model(tmp_path, labeled_counts=(130, 60, 30))
    assert read_calibration(tmp_path).targets["recall"] == {"medium": 0.8}


def test_evaluate_counts_the_rows_that_calibrate_used(tmp_path):
    fit_model(tmp_path)
    rows = sample_rows((20, 20, 20), 2)
    sawtk.calibrate(tmp_path, val=rows)
    assert sawtk.evaluate(tmp_path, rows)["overlap"]["val"] == 60
