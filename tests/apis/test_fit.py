import contextlib
import csv
import hashlib
import io
import json
import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnxruntime
import pytest
import timm
import torch
import toy
from PIL import Image

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.cli.main import main
from sawtk.errors import SawtkError
from sawtk.files.images import decoded_cache
from sawtk.files.images.decode import decode_image, open_image
from sawtk.files.listings.listing import read_labeled_listing
from sawtk.models import Encoder
from sawtk.workflows.fit import fold_runs

CLASSES = ["10", "<img src=x>", "=1+1 é"]
CSV_CLASSES = ["10", "<img src=x>", "'=1+1 é"]  # The apostrophe stops spreadsheets from evaluating a formula.
SHORT_RUN_OVERRIDES = {
    "train_cfg": dict(max_epochs=2, iters_per_epoch=15),
    "env_cfg": dict(device="cpu", precision="float32"),
}


class FitResult(NamedTuple):
    predictor: sawtk.Predictor
    work_dir: Path
    comparison: dict
    log: str


class PredictResult(NamedTuple):
    exit_status: int
    stderr: str
    header: list
    unreadable_row: list
    rows: list


class RefitResult(NamedTuple):
    work_dir: Path
    decoded_paths: list
    embedded_image_count: int
    has_archive: bool


def write_dataset(directory, labeled_counts=(24, 8, 1), classes=CLASSES):
    for label, (name, count) in enumerate(zip(classes, labeled_counts, strict=True)):
        toy.write_images(directory / "labeled" / name, label, count, seed=label)
        toy.write_images(directory / "unlabeled" / "nested", label, 10, seed=10 + label)
    return directory


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.fixture(scope="module")
def run_fit(weights_path):
    """A function that fits the dataset in a directory, with `out` there as the work directory."""

    def run_fit(directory, **options):
        messages = []
        work_dir = directory / "out"
        defaults = dict(labeled=directory / "labeled", unlabeled=directory / "unlabeled", backbone=weights_path)
        defaults |= dict(image_size=16, overrides=SHORT_RUN_OVERRIDES)
        predictor = sawtk.fit(work_dir=work_dir, log_fn=messages.append, **defaults | options)
        comparison = json.loads((work_dir / "comparison.json").read_text())
        return FitResult(predictor, work_dir, comparison, "\n".join(messages))

    return run_fit


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    directory = write_dataset(tmp_path_factory.mktemp("data"))
    (directory / "unlabeled/broken.jpg").write_bytes(b"not an image")
    (directory / "unlabeled/.DS_Store").write_bytes(b"")
    return directory


@pytest.fixture(scope="module")
def fit_result(data_directory, run_fit):
    return run_fit(data_directory)


@pytest.fixture(scope="module")
def standalone_checkpoint(fit_result, tmp_path_factory):
    """The checkpoint without its work directory."""
    return Path(shutil.copy(fit_result.work_dir / "latest.pth", tmp_path_factory.mktemp("deployed") / "model.pth"))


@pytest.fixture(scope="module")
def predict_result(data_directory, standalone_checkpoint):
    path = standalone_checkpoint.with_name("predictions.csv")
    arguments = [standalone_checkpoint, data_directory / "unlabeled", "--out", path, "--precision", "float32"]
    with contextlib.redirect_stderr(io.StringIO()) as stderr, pytest.raises(SystemExit) as exit_info:
        main(["predict", *map(str, arguments)])
    header, unreadable_row, *rows = read_rows(path)
    return PredictResult(exit_info.value.code, stderr.getvalue(), header, unreadable_row, rows)


@pytest.fixture(scope="module")
def onnx_path(standalone_checkpoint):
    path = standalone_checkpoint.with_suffix(".onnx")
    main(["export", str(standalone_checkpoint), str(path)])
    return path


def test_predictor_has_the_class_names(fit_result):
    assert fit_result.predictor.classes == CLASSES


def test_predictor_classifies_new_images(fit_result):
    assert fit_result.predictor.predict(toy.make_images([0, 1, 2], 40, seed=99)) == CLASSES


def test_predictor_equals_the_saved_model(fit_result):
    images = toy.make_images([0, 1, 2])
    expected = sawtk.load(fit_result.work_dir, "cpu", precision="float32").predict_proba(images)
    np.testing.assert_array_equal(fit_result.predictor.predict_proba(images), expected)


def test_comparison_lists_every_method(fit_result):
    expected = ["probe", "labels only", "FixMatch+SAW", "FixMatch+PoolPrior", "FixMatch+LabelShift"]
    assert [candidate["method"] for candidate in fit_result.comparison["candidates"]] == expected


def test_class_with_one_image_is_not_scored(fit_result):
    assert fit_result.comparison["scored"] == 24 + 8
    assert fit_result.comparison["recall"][CLASSES[2]] is None


def test_unreadable_pool_file_is_listed_as_left_out(data_directory, fit_result):
    _, *rows = read_rows(fit_result.work_dir / "left_out.csv")
    assert [path for path, _ in rows] == [str(data_directory / "unlabeled/broken.jpg")]


def test_report_escapes_class_names(fit_result):
    page = (fit_result.work_dir / "report.html").read_text()
    assert "&lt;img src=x&gt;" in page
    assert not re.search(r"<img src=x|<script|(src|href)=\"(?!data:|label\.html)", page)


@pytest.mark.parametrize("text", ["sawtk report: out<", "FixMatch+PoolPrior", "to_label.csv"])
def test_staged_report_has_the_work_dir_name_the_comparison_and_the_list(fit_result, text):
    assert text in (fit_result.work_dir / "report.html").read_text()


def test_predict_writes_a_column_per_class(predict_result):
    assert predict_result.header == ["path", "label", "confidence", *CSV_CLASSES]


def test_predict_labels_the_pool(predict_result):
    assert [row[1] for row in predict_result.rows] == [name for name in CSV_CLASSES for _ in range(10)]


def test_predict_leaves_the_label_of_an_unreadable_file_empty(predict_result):
    assert predict_result.unreadable_row[1] == ""


def test_predict_reports_an_unreadable_file(predict_result):
    assert predict_result.exit_status == 1
    assert "broken.jpg" in predict_result.stderr


def test_export_stores_the_class_names(onnx_path):
    metadata = onnxruntime.InferenceSession(onnx_path).get_modelmeta().custom_metadata_map
    assert json.loads(metadata["classes"]) == CLASSES


def test_export_has_the_probabilities_of_predict(onnx_path, predict_result):
    images = np.stack([decode_image(row[0], 16) for row in predict_result.rows])
    (probs,) = onnxruntime.InferenceSession(onnx_path).run(None, {"images": images})
    assert probs == pytest.approx(np.array([row[3:] for row in predict_result.rows], float), abs=1e-3)


def test_export_contains_no_installation_path(onnx_path):
    assert b"site-packages" not in onnx_path.read_bytes()


@pytest.fixture(scope="module")
def run_refit(run_fit):
    """A function like `run_fit` that also records which images are decoded and embedded."""

    def run_refit(directory, **options):
        decoded_paths = []
        embedded_images = []
        forward = Encoder.forward

        def record_open_image(path, *arguments):
            decoded_paths.append(path)
            return open_image(path, *arguments)

        def record_forward(encoder, inputs, **arguments):
            if inputs.ndim == 4:  # An encoder infers its feature count from an all-zero image.
                embedded_images.extend(image for image in inputs if image.any())
            return forward(encoder, inputs, **arguments)

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(decoded_cache, "open_image", record_open_image)
            patch.setattr(Encoder, "forward", record_forward)
            work_dir = run_fit(directory, **options).work_dir
        return RefitResult(work_dir, decoded_paths, len(embedded_images), (work_dir / "previous").exists())

    return run_refit


@pytest.fixture(scope="module")
def unchanged_refit(run_fit, run_refit, tmp_path_factory):
    """The second of two fits with the same arguments."""
    directory = write_dataset(tmp_path_factory.mktemp("refit"))
    run_fit(directory)
    return run_refit(directory)


@pytest.fixture(scope="module")
def first_model_state(unchanged_refit):
    return read_checkpoint(unchanged_refit.work_dir)["classifier"]["state"]


@pytest.fixture(scope="module")
def changed_refit(unchanged_refit, first_model_state, run_refit):
    """A third fit, after labeling the first suggestion and replacing the image `10/0_0.png`."""
    directory = unchanged_refit.work_dir.parent
    list_path = unchanged_refit.work_dir / "to_label.csv"
    header, *rows = read_rows(list_path)
    rows[0][header.index("label")] = CLASSES[2]
    with list_path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=";").writerows([header, *rows])
    Image.fromarray(toy.make_images([0], 16, seed=77)[0]).save(directory / "labeled/10/0_0.png")
    return run_refit(directory, labeled=[directory / "labeled", list_path])


def test_unchanged_refit_decodes_nothing(unchanged_refit):
    assert unchanged_refit.decoded_paths == []


def test_unchanged_refit_embeds_nothing(unchanged_refit):
    assert unchanged_refit.embedded_image_count == 0


def test_unchanged_refit_archives_nothing(unchanged_refit):
    assert not unchanged_refit.has_archive


def test_changed_refit_decodes_only_the_changed_image(changed_refit):
    assert changed_refit.decoded_paths == [str(changed_refit.work_dir.parent / "labeled/10/0_0.png")]


def test_changed_refit_embeds_only_the_new_views(changed_refit):
    # The changed image's plain view. For it and the new label, a flip to test and the 2 augmented views.
    assert changed_refit.embedded_image_count == 1 + 2 * 3


def test_changed_refit_trains_on_the_new_label(changed_refit):
    assert json.loads((changed_refit.work_dir / "metrics.json").read_text())["labeled_counts"] == [24, 8, 2]


def test_changed_refit_preserves_the_edited_list(changed_refit):
    assert read_labeled_listing(changed_refit.work_dir / "to_label.csv").labels[0] == CLASSES[2]
    assert (changed_refit.work_dir / "to_label_2.csv").exists()


def test_changed_refit_archives_the_first_model(changed_refit, first_model_state):
    archived_state = read_checkpoint(changed_refit.work_dir / "previous/1")["classifier"]["state"]
    torch.testing.assert_close(archived_state, first_model_state, rtol=0, atol=0)


def test_interrupted_fit_repeats_only_the_unfinished_fold(tmp_path, run_fit, monkeypatch):
    write_dataset(tmp_path)
    iter_row_outputs = fold_runs.iter_row_outputs
    call_count = 0

    def interrupt_twelfth_call(*arguments):
        nonlocal call_count
        call_count += 1
        if call_count == 12:
            raise KeyboardInterrupt
        return iter_row_outputs(*arguments)

    monkeypatch.setattr(fold_runs, "iter_row_outputs", interrupt_twelfth_call)
    with pytest.raises(KeyboardInterrupt):
        run_fit(tmp_path)
    run_fit(tmp_path)
    assert call_count == 4 * 10 + 1  # 4 candidates with 10 folds each


@pytest.fixture(scope="module")
def array_fit(tmp_path_factory, run_fit):
    """A fit on arrays of two classes, with fewer images than a batch."""
    labels = np.array([0, 0, 0, 1, 1])
    inputs = dict(labeled=(toy.make_images(labels), labels), unlabeled=toy.make_images([0, 1, 1], seed=1))
    return run_fit(tmp_path_factory.mktemp("arrays"), **inputs)


def test_array_fit_predicts_labels_as_strings(array_fit):
    assert array_fit.predictor.predict(toy.make_images([1, 0], seed=2)) == ["1", "0"]


def test_predict_proba_treats_an_hwc_array_as_one_image(array_fit):
    images = toy.make_images([1])
    np.testing.assert_array_equal(
        array_fit.predictor.predict_proba(images[0]), array_fit.predictor.predict_proba(images)
    )


def test_array_fit_selects_labels_only_with_too_few_scored_images(array_fit):
    assert array_fit.comparison["method"] == "labels only"
    assert "too few to measure" in array_fit.comparison["reason"]


def test_array_fit_writes_a_trainable_config(array_fit, tmp_path):
    assert sawtk.train(array_fit.work_dir / "config.py", tmp_path)["classes"] == ["0", "1"]


def test_nan_label_is_not_a_class(tmp_path, run_fit):
    labeled = (toy.make_images([0, 1, 1]), np.array([0, 1, np.nan]))
    assert run_fit(tmp_path, labeled=labeled, unlabeled=None).predictor.classes == ["0", "1"]


def test_one_image_per_class_trains_without_scores(tmp_path, run_fit):
    result = run_fit(write_dataset(tmp_path, (1, 1, 1)), unlabeled=None)
    assert result.predictor.predict(toy.make_images([2], seed=5)) == CLASSES[2:]
    assert "Nothing could be held out" in result.log


@pytest.fixture(scope="module")
def finetuned_fit(tmp_path_factory, run_fit):
    overrides = {"train_cfg": dict(max_epochs=1, iters_per_epoch=2), "data.batch_size": dict(labeled=4, unlabeled=4)}
    directory = write_dataset(tmp_path_factory.mktemp("finetune"))
    return run_fit(
        directory, unlabeled=None, finetune=True, flip=False, colour=False, overrides=SHORT_RUN_OVERRIDES | overrides
    )


def test_finetune_changes_the_backbone(finetuned_fit, weights_path):
    state = read_checkpoint(finetuned_fit.work_dir)["classifier"]["state"]
    initial_state = torch.load(weights_path)
    assert any(
        not state[f"encoder.backbone.{key}"].equal(value)
        for key, value in initial_state.items()
        if value.ndim == 4 and f"encoder.backbone.{key}" in state
    )


def test_finetune_trains_with_the_overridden_batch_size(finetuned_fit):
    assert "global batch 4 labeled" in "".join(path.read_text() for path in finetuned_fit.work_dir.rglob("*.log"))


def test_finetune_scores_one_repeat(finetuned_fit):
    assert "5 held-out fifth" in finetuned_fit.comparison["scored_on"]


def test_flip_and_colour_options_set_the_strong_transforms(finetuned_fit):
    transforms = read_checkpoint(finetuned_fit.work_dir)["config"]["data"]["views"]["strong"]
    assert [transform["type"] for transform in transforms] == ["RandomResizedCrop", "RandAugment", "Cutout"]
    assert transforms[1]["colour"] is False


@pytest.fixture(scope="module")
def validated_fit(tmp_path_factory, run_fit):
    """A fit whose validation set has only the second class, a copy of a labeled image, and a copy in the pool."""
    directory = write_dataset(tmp_path_factory.mktemp("validation"))
    class_directory = directory / "val" / CLASSES[1]
    toy.write_images(class_directory, 1, 6, seed=50)
    shutil.copy(directory / "labeled" / CLASSES[1] / "1_0.png", class_directory / "labeled_copy.png")
    shutil.copy(class_directory / "50_0.png", directory / "unlabeled/val_copy.png")
    return run_fit(directory, val=directory / "val")


def test_validation_classes_are_matched_by_name(validated_fit):
    assert validated_fit.comparison["recall"] == dict(zip(CLASSES, [None, 100, None], strict=True))


def test_copies_across_splits_are_excluded(validated_fit):
    _, *rows = read_rows(validated_fit.work_dir / "left_out.csv")
    assert sorted(Path(path).name for path, _ in rows) == ["labeled_copy.png", "val_copy.png"]
    assert validated_fit.comparison["scored"] == 6


def test_folds_split_no_group(tmp_path, run_fit, monkeypatch):
    labels = np.arange(24) % 2
    groups = [f"slide {index // 4}" for index in range(24)]
    fold_groups = []

    def record_fold(trainer, config, source, splits):
        fold_groups.append([{groups[row] for row in split.rows} for split in (splits.labeled, splits.val)])
        return torch.eye(len(splits.classes))[splits.val.labels]

    monkeypatch.setattr(fold_runs.FoldTrainer, "predict_fold", record_fold)
    run_fit(tmp_path, labeled=(toy.make_images(labels), labels, groups), unlabeled=None)
    assert len(fold_groups) == 1 + 10  # The first fold is timed before the others.
    for training_groups, held_out_groups in fold_groups:
        assert training_groups == set(groups) - held_out_groups


def test_unknown_validation_class_is_rejected(tmp_path, run_fit):
    toy.write_images(write_dataset(tmp_path) / "val/unknown", 3, 1, seed=50)
    with pytest.raises(SawtkError, match="class 'unknown', which no labeled image has"):
        run_fit(tmp_path, val=tmp_path / "val")


def test_same_image_in_two_classes_is_rejected(tmp_path, run_fit):
    write_dataset(tmp_path)
    shutil.copy(tmp_path / "labeled/10/0_0.png", tmp_path / "labeled" / CLASSES[1] / "copy.png")
    with pytest.raises(SawtkError, match=r"0_0.png and .*copy.png are the same image"):
        run_fit(tmp_path)


def test_unreadable_labeled_image_is_rejected(tmp_path, run_fit):
    write_dataset(tmp_path)
    (tmp_path / "labeled/10/truncated.png").write_bytes((tmp_path / "labeled/10/0_0.png").read_bytes()[:200])
    with pytest.raises(SawtkError, match=r"1 labeled image.*truncated.png"):
        run_fit(tmp_path)


def test_work_dir_of_train_is_rejected(tmp_path, run_fit):
    sawtk.train(toy.make_config(), tmp_path / "out")
    with pytest.raises(SawtkError, match="not from fit"):
        run_fit(tmp_path)


def test_changed_weights_file_retrains_the_model(tmp_path, run_fit):
    write_dataset(tmp_path, (2, 2, 2))
    for _ in range(2):
        initial_state = timm.create_model("wrn_28_1").state_dict()
        torch.save(initial_state, tmp_path / "weights.pth")
        work_dir = run_fit(tmp_path, unlabeled=None, backbone="wrn_28_1", weights=tmp_path / "weights.pth").work_dir
        saved_state = read_checkpoint(work_dir)["classifier"]["state"]
        assert saved_state["encoder.backbone.members.0.backbone.stem.weight"].equal(initial_state["stem.weight"])


def test_weights_file_is_hashed_once(tmp_path, run_fit, weights_path, monkeypatch):
    hashed_paths = []
    file_digest = hashlib.file_digest

    def record_file_digest(file, algorithm):
        hashed_paths.append(Path(file.name))
        return file_digest(file, algorithm)

    monkeypatch.setattr(hashlib, "file_digest", record_file_digest)
    run_fit(write_dataset(tmp_path, (2, 2, 2)))
    assert hashed_paths == [weights_path]


def test_tutorial_code_blocks_run(tmp_path, cli, weights_path, monkeypatch):
    """Run the commands and the Python of docs/own-data.md, with a small local backbone."""
    write_dataset(tmp_path / "images", classes=["cat", "dog", "fox"])
    toy.write_images(tmp_path / "images/new", 1, 2, seed=40)
    toy.write_images(tmp_path / "images/test/cat", 0, 5, seed=41)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sawtk.workflows.fit.backbones.DEFAULT_BACKBONES", (str(weights_path),))
    monkeypatch.setattr("sawtk.datasets.image_files.get_default_image_size", lambda _: 16)
    namespace = {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", (toy.ROOT / "docs/own-data.md").read_text(), re.S):
        if language == "python":
            exec(code, namespace)
        else:
            for command in code.splitlines():
                exit_status, _, stderr = cli(*shlex.split(command)[1:])
                assert exit_status == 0, stderr
    assert namespace["name"] == "dog"
    assert [row[1] for row in read_rows(tmp_path / "predictions.csv")[1:]] == ["dog", "dog"]
