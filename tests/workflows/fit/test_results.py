"""Complete fits with a tiny backbone: near-duplicates in the splits, and interruptions of the final run."""

import contextlib
import csv
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
import toy
from PIL import Image

import sawtk
from sawtk.engine import runner
from sawtk.errors import SawtkError
from sawtk.workflows.fit import cross_validation, fold_runs
from sawtk.workflows.fit.publish import RESULT_FILES

OVERRIDES = {
    "model.backbone.options": dict(channels=[4, 4, 8, 8], stem_width=8),
    "train_cfg": dict(max_epochs=2, iters_per_epoch=2),
    "data.batch_size": dict(labeled=4, unlabeled=4),
    "env_cfg": dict(device="cpu", precision="float32", threads=1),
}


@pytest.fixture(autouse=True)
def released_files(tmp_path, monkeypatch):
    """The images, weights and work directory of a fit by release 0.1.0, in the current directory."""
    with zipfile.ZipFile(toy.ROOT / "tests/released/0.1.0.zip") as archive:
        names = [name for name in archive.namelist() if name.startswith(("fit/", "images/", "backbone.pth"))]
        archive.extractall(tmp_path, names)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cross_validation, "NUM_FOLDS", 2)
    monkeypatch.setattr("sawtk.reporting.html_report._plot_learning_curves", lambda _: {})
    monkeypatch.setattr("sawtk.workflows.fit.trained_search.METHODS", ["FixMatch+SAW"])


@pytest.fixture
def recorded_folds(monkeypatch):
    """Replaces the training of each fold, and collects the file stems of its splits."""
    folds = []

    def record_fold(trainer, config, source, splits):
        stems = [
            {Path(splits.names[row]).stem for row in split.rows}
            for split in (splits.labeled, splits.val, splits.unlabeled)
        ]
        folds.append((config.model["type"], *stems))
        return torch.eye(len(splits.classes))[splits.val.labels]

    monkeypatch.setattr(fold_runs.FoldTrainer, "predict_fold", record_fold)
    return folds


def run_fit(work_dir="fit", labeled="images/labeled", **options):
    messages = []
    options |= dict(backbone="test_resnet", weights="backbone.pth", image_size=32, overrides=OVERRIDES)
    sawtk.fit(labeled, "images/unlabeled", work_dir=work_dir, log_fn=messages.append, **options)
    return "\n".join(messages)


def read_results(directory):
    return {name: path.read_bytes() for name in RESULT_FILES if (path := Path(directory, name)).exists()}


def read_stems(path, column):
    with Path(path).open(encoding="utf-8-sig") as file:
        return sorted(Path(row[column]).stem for row in csv.DictReader(file))


def write_copies(directory, pattern="labeled/*/*", count=None):
    """Save a slightly brighter copy of each image as `<stem>-<directory[:3]>`, and return the sources' stems."""
    paths = sorted(Path("images").glob(pattern))[:count]
    for path in paths:
        target = Path("images", directory.format(label=path.parent.name))
        target.mkdir(parents=True, exist_ok=True)
        copy = Image.open(path).point(lambda value: value + 1 + (directory == "unlabeled"))
        copy.save(target / f"{path.stem}-{directory[:3]}.png")
    return [path.stem for path in paths]


@contextlib.contextmanager
def fail_final_checkpoint(error):
    """Raise `error` instead of writing the second checkpoint of the final run."""
    write_checkpoint = runner.write_checkpoint

    def write_first_epoch(path, contents):
        if len(contents["loop"]["history"]) == 2:
            raise error
        write_checkpoint(path, contents)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(type(error)):
        patch.setattr(runner, "write_checkpoint", write_first_epoch)
        yield


@pytest.mark.parametrize("finetune", [False, True])
def test_folds_split_no_cluster_of_near_duplicates(recorded_folds, finetune):
    write_copies("unlabeled")
    write_copies("labeled/{label}")
    run_fit(finetune=finetune)
    for algorithm, labeled, held_out, pool in recorded_folds:
        training_stems = labeled | (pool if algorithm == "FixMatch" else set())
        assert not {stem.split("-")[0] for stem in training_stems} & {stem.split("-")[0] for stem in held_out}
    expected = dict(clusters=36, labeled=72, val=0, unlabeled=36, label_conflicts=0, chained=0)
    assert json.loads(Path("fit/comparison.json").read_text())["near_duplicates"] == expected


def test_near_duplicates_across_splits_are_excluded(recorded_folds):
    (labeled_stem,) = write_copies("val/{label}", count=1)
    (pool_stem,) = write_copies("val/shirt", "unlabeled/*", count=1)
    run_fit(val="images/val")
    _, _, val, pool = recorded_folds[-1]
    assert val == {f"{pool_stem}-val"}
    assert pool_stem not in pool
    assert read_stems("fit/left_out.csv", "path") == sorted([f"{labeled_stem}-val", pool_stem])


def test_validation_of_only_near_duplicates_is_rejected():
    write_copies("val/{label}", count=2)
    with pytest.raises(SawtkError, match="Each of the 2 validation images is a near-duplicate"):
        run_fit(val="images/val")


def test_near_duplicates_with_different_labels_are_reported(recorded_folds):
    (stem,) = write_copies("labeled/trouser", "labeled/shirt/*", count=1)
    message = "In 1 of these clusters the labels differ"
    assert message in run_fit()
    assert message in Path("fit/report.html").read_text()
    assert read_stems("fit/near_duplicates.csv", "path") == [stem, f"{stem}-lab"]


def test_failed_refit_preserves_the_old_results_until_it_is_resumed(recorded_folds):
    Path("fit/config.py").write_text("# edited")
    Path("fit/to_label.csv").write_text("edited")
    old_results = read_results("fit")
    with fail_final_checkpoint(SawtkError("Cannot write")):
        run_fit(seed=1)
    assert read_results("fit") == old_results
    run_fit(seed=1)
    assert read_results("fit/previous/1") == old_results
    assert Path("fit/to_label.csv").read_text() == "edited"


def test_interrupted_first_fit_has_no_model_and_resumes_its_checkpoint(recorded_folds, monkeypatch):
    run_fit("uninterrupted")
    with fail_final_checkpoint(KeyboardInterrupt()):
        run_fit("new")
    with pytest.raises(SawtkError, match="no checkpoint"):
        sawtk.load("new")
    resumed_steps = []
    resume_from = runner.Runner._resume_from

    def record_resume(self, checkpoint):
        resumed_steps.append(checkpoint["loop"]["steps"])
        resume_from(self, checkpoint)

    monkeypatch.setattr(runner.Runner, "_resume_from", record_resume)
    run_fit("new")
    assert resumed_steps == [2]
    expected = sawtk.load("uninterrupted").predict_proba("images/unlabeled")
    np.testing.assert_array_equal(sawtk.load("new").predict_proba("images/unlabeled"), expected)
