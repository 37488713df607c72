"""`sawtk evaluate` on runs of toy images and features."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import toy
from PIL import Image
from toy.commands import get_command_error
from toy.thermal import make_thermal_config, train_thermal_run

import sawtk
from sawtk.calibration.decision import Thresholds
from sawtk.calibration.state import Calibration, HeldOutPredictions
from sawtk.checkpoints.format import read_checkpoint, write_checkpoint
from sawtk.errors import SawtkError

CLASSES = ["07", "=1+1 <b>é", "cat"]


def write_classes(directory, seed, count=4, classes=CLASSES):
    for label, name in enumerate(classes):
        toy.write_images(directory / name, label, count, seed + label)
    return directory


def write_list(path, rows, header=("path", "label", "group")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def train_run(work_dir, files, algorithm="Supervised", image_size=16, step_count=40):
    config = make_thermal_config(None)
    config["data"] |= dict(files={name: str(path) for name, path in files.items()}, image_size=image_size)
    config["model"] = dict(type=algorithm, backbone=dict(type="toy_net", noisy=False))
    config["train_cfg"]["iters_per_epoch"] = step_count
    sawtk.train(config, work_dir)
    return work_dir


def edit_checkpoint(run, path, **entries):
    write_checkpoint(path, read_checkpoint(run) | entries)
    return path


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """A directory with `labeled`, `pool`, `val` and `test` images, and a `run` whose groups are lot_0 to lot_3."""
    root = tmp_path_factory.mktemp("evaluate")
    for index, name in enumerate(["labeled", "pool", "val", "test"]):
        write_classes(root / name, 10 * index)
    rows = [(path, path.parent.name, f"lot_{path.stem[-1]}") for path in sorted(root.glob("labeled/*/*"))]
    files = dict(labeled=write_list(root / "labeled.csv", rows), unlabeled=root / "pool", val=root / "val")
    train_run(root / "run", files, "FixMatch")
    return root


def test_command_writes_the_metrics_that_the_function_returns(cli, root, tmp_path):
    status, stdout, _ = cli("evaluate", root / "run", root / "test", "--out-dir", tmp_path)
    assert status == 0
    assert "balanced accuracy: 100.0 (" in stdout
    assert json.loads((tmp_path / "metrics.json").read_text()) == sawtk.evaluate(root / "run", root / "test")


def test_errors_list_and_report_show_a_mislabeled_image_as_text(root, tmp_path):
    toy.write_images(tmp_path / "more" / CLASSES[1], 0, 1, 90)
    sawtk.evaluate(root / "run", [root / "test", tmp_path / "more"], tmp_path / "out")
    (row,) = read_rows(tmp_path / "out/errors.csv")
    report = (tmp_path / "out/report.html").read_text()
    assert (Path(row["path"]).name, row["label"], row["predicted"]) == ("90_0.png", f"'{CLASSES[1]}", "07")
    assert report.count('class="thumbnail"') == 1
    assert "<b>é" not in report


@pytest.mark.parametrize("has_hashes", [True, False])
def test_training_images_are_left_out_by_reason(root, tmp_path, has_hashes):
    Image.open(root / "labeled/cat/2_0.png").save(tmp_path / "renamed.bmp")
    shutil.copy(root / "test/cat/32_0.png", tmp_path / "copy.png")
    (tmp_path / "broken.png").write_bytes(b"broken")
    rows_by_reason = {
        None: (root / "test/cat/32_0.png", "cat", "lot_9"),
        "training": (tmp_path / "renamed.bmp", "cat", ""),
        "training_group": (root / "test/cat/32_1.png", "cat", "LOT-002"),
        "training_unlabeled": (root / "pool/cat/12_0.png", "cat", ""),
        "duplicate": (tmp_path / "copy.png", "cat", ""),
        "no_label": (root / "test/cat/32_2.png", "NA", ""),
        "unreadable": (tmp_path / "broken.png", "cat", ""),
    }
    run = root / "run" if has_hashes else edit_checkpoint(root / "run", tmp_path / "old.pth", training_images=None)
    metrics = sawtk.evaluate(run, write_list(tmp_path / "test.csv", rows_by_reason.values()), tmp_path / "out")
    expected = {reason: str(row[0]) for reason, row in rows_by_reason.items() if reason}
    assert {row["reason"]: row["path"] for row in read_rows(tmp_path / "out/left_out.csv")} == expected
    assert (metrics["image_count"], metrics["left_out"]) == (1, dict.fromkeys(expected, 1))


def test_single_subdirectory_or_constant_column_that_names_a_training_group_is_left_out(root, tmp_path):
    toy.write_images(tmp_path / "test/cat/lot_1", 2, 2, 90)
    rows = [(path, "cat", "lot_1") for path in tmp_path.glob("test/*/*/*")]
    for source in (tmp_path / "test", write_list(tmp_path / "test.csv", rows, ("path", "label", "patient_id"))):
        with pytest.raises(SawtkError, match="2 in the group of a labeled training image"):
            sawtk.evaluate(root / "run", source)
        assert sawtk.evaluate(root / "run", source, group_by="none")["image_count"] == 2


def test_pool_images_need_include_unlabeled(cli, root, tmp_path):
    assert "--include-unlabeled" in get_command_error(
        cli, "evaluate", root / "run", root / "pool", "--out-dir", tmp_path
    )
    metrics = sawtk.evaluate(root / "run", [root / "pool", root / "val"], include_unlabeled=True)
    assert metrics["overlap"] == {"checked_with": "hashes", "unlabeled": 12, "val": 12}


def test_pool_of_a_supervised_run_is_scored(root, tmp_path):
    run = train_run(tmp_path, dict(labeled=root / "labeled", unlabeled=root / "pool"), step_count=1)
    assert sawtk.evaluate(run, root / "pool")["image_count"] == 12


def test_fit_stores_the_group_names_that_the_user_gave(root, tmp_path):
    torch.save(timm.create_model("wrn_28_1").state_dict(), weights := tmp_path / "wrn_28_1.pth")
    options = dict(val=root / "val", backbone=weights, image_size=16, finetune=False, log_fn=lambda _: None)
    sawtk.fit(root / "labeled.csv", work_dir=tmp_path / "run", **options)
    images = toy.make_images([2, 2], 16, seed=90)
    metrics = sawtk.evaluate(tmp_path / "run", (images, ["cat", "cat"], ["lot_3", "lot_4"]))
    assert metrics["left_out"] == {"training_group": 1}
    metrics = sawtk.evaluate(tmp_path / "run", [root / "labeled", root / "val"])
    assert (metrics["left_out"], metrics["overlap"]["val"]) == ({"training": 12}, 12)


def test_high_depth_training_images_are_recognized(tmp_path):
    metrics = sawtk.evaluate(train_thermal_run(tmp_path), [tmp_path / "labeled", tmp_path / "new"], tmp_path / "out")
    assert (metrics["image_count"], metrics["left_out"]) == (8, {"training": 8})


def test_in_memory_images_are_named_by_index(root, tmp_path):
    images = [Image.open(root / "labeled/cat/2_0.png"), *toy.make_images([2, 0], 16, seed=90)]
    metrics = sawtk.evaluate(root / "run", (images, ["cat"] * 3), tmp_path)
    assert metrics["left_out"] == {"training": 1}
    assert [row["path"] for row in read_rows(tmp_path / "errors.csv")] == ["images[2]"]


def test_benchmark_run_recognizes_its_training_images(finished_run):
    labels = np.arange(400) % 4
    metrics = sawtk.evaluate(
        finished_run, (toy.make_images(labels), np.array(sawtk.load(finished_run).classes)[labels])
    )
    assert metrics["left_out"]["training"] == sum(
        json.loads((finished_run / "metrics.json").read_text())["labeled_counts"]
    )


def test_missing_training_files_give_a_warning(cli, root, tmp_path):
    config = read_checkpoint(root / "run")["config"]
    config["data"]["files"]["labeled"] = str(tmp_path / "absent")
    run = edit_checkpoint(root / "run", tmp_path / "old.pth", training_images=None, config=config)
    _, stdout, _ = cli("evaluate", run, root / "labeled", "--out-dir", tmp_path / "out")
    assert "could not be checked" in stdout
    assert "could not be checked" in (tmp_path / "out/report.html").read_text()


def test_released_fit_is_checked_against_its_files(tmp_path):
    shutil.unpack_archive(toy.ROOT / "tests/released/0.1.0.zip", tmp_path)
    config = read_checkpoint(tmp_path / "fit")["config"]
    config["data"]["files"] |= {name: [str(tmp_path / "images" / name)] for name in ("labeled", "unlabeled")}
    run = edit_checkpoint(tmp_path / "fit", tmp_path / "moved.pth", config=config)
    with pytest.raises(SawtkError, match="used in training with a label"):
        sawtk.evaluate(run, tmp_path / "images/labeled")


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["Cat", "07"], "differ only in spelling"),
        (["cat", "7"], "differ only in spelling"),
        (["x", "y"], "None of the"),
    ],
)
def test_labels_that_miss_the_classes_are_rejected(root, labels, message):
    with pytest.raises(SawtkError, match=message):
        sawtk.evaluate(root / "run", (toy.make_images([2, 0], 16), labels))


def test_class_that_the_model_lacks_is_unknown(root, tmp_path):
    toy.write_images(tmp_path / "more/fox", 3, 5, 90)
    metrics = sawtk.evaluate(root / "run", [root / "test", tmp_path / "more"], tmp_path / "out")
    assert (metrics["bacc"], metrics["unknown"]["counts"]) == (100, {"fox": 5})
    assert "3 (unknown)" in (tmp_path / "out/report.html").read_text()


def test_calibrated_model_that_abstains_on_a_class_has_no_recall_there(root, tmp_path):
    held_out = HeldOutPredictions(torch.eye(3), torch.zeros(3), torch.arange(3), torch.arange(3))
    thresholds = Thresholds(torch.full((3,), torch.inf), torch.tensor([0.0, 0.0, 2.0]))
    calibration = Calibration(1.0, torch.zeros(3), held_out, thresholds=thresholds).to_dict()
    run = edit_checkpoint(root / "run", tmp_path / "model.pth", calibration=calibration)
    metrics = sawtk.evaluate(run, root / "test", tmp_path / "out")
    assert (metrics["prior"], metrics["per_class"]["cat"]["recall"]) == ("balanced", 0)
    assert [row["error"] for row in read_rows(tmp_path / "out/errors.csv")] == ["abstained"] * 4


def test_comparison_uses_the_shared_classes_and_images_that_neither_model_trained_on(root, tmp_path):
    labeled = write_classes(tmp_path / "swapped", 50, classes=["cat", "fox", "07"])
    other_run = train_run(tmp_path / "other", dict(labeled=labeled), image_size=12)
    metrics = sawtk.evaluate(root / "run", [root / "test", labeled], tmp_path / "out", compare=other_run)
    comparison = metrics["comparison"]
    assert (metrics["left_out"], comparison["image_count"]) == ({"training": 12}, 8)
    assert (comparison["bacc"]["difference"], comparison["bacc"]["beyond_noise"]) == (100, True)


def test_model_of_features_reads_arrays_and_files(root, tmp_path):
    labels = np.arange(24) % 3
    features = np.eye(3, 5)[labels] + np.random.default_rng(0).normal(0, 0.05, (24, 5))
    sawtk.fit((features[:12], labels[:12]), work_dir=tmp_path / "run", log_fn=lambda _: None)
    labels[-1] = 0
    np.savez(tmp_path / "test.npz", features=features, labels=labels)
    metrics = sawtk.evaluate(tmp_path / "run", tmp_path / "test.npz", tmp_path / "out")
    assert metrics == sawtk.evaluate(tmp_path / "run", (features, labels))
    assert metrics["left_out"] == {"training": 12}
    assert "test.npz[23]" in (tmp_path / "out/report.html").read_text()
    with pytest.raises(SawtkError, match="the model takes images"):
        sawtk.evaluate(root / "run", tmp_path / "test.npz")
    with pytest.raises(SawtkError, match="takes 5 features"):
        sawtk.evaluate(root / "run", root / "test", compare=tmp_path / "run")


def test_out_dir_of_a_run_is_rejected(root):
    with pytest.raises(SawtkError, match="holds a run"):
        sawtk.evaluate(root / "run", root / "test", root / "run")


def test_out_dir_is_replaced_until_a_file_is_edited(root, tmp_path):
    sawtk.evaluate(root / "run", root / "val", tmp_path)
    expected = sawtk.evaluate(root / "run", root / "test", tmp_path)
    (tmp_path / "errors.csv").write_text("notes")
    with pytest.raises(SawtkError, match=r"errors\.csv exists"):
        sawtk.evaluate(root / "run", root / "val", tmp_path)
    assert json.loads((tmp_path / "metrics.json").read_text()) == expected
