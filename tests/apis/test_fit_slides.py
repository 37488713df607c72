import csv
import json
import runpy
import sys

import numpy as np
import pytest
import torch
import toy
from toy.annotated_slides import REGIONS, TILE_SIZE, write_annotations, write_slide
from toy.commands import get_command_error
from toy.slides import write_offset_slide

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.training_images import (
    SLIDES_CHECKPOINT_KEY,
    compact_digests,
    hash_group_names,
    unpack_training_images,
)
from sawtk.datasets.slide_tiles_digest import compute_slide_digest
from sawtk.files.cache import RowCache
from sawtk.slides.annotations.reader import read_annotations
from sawtk.workflows.fit import slides as fit_slides

MISLABELED_BOX = (352, 224, 32, 32)
SHORT_TRAIN_CFG = dict(max_epochs=1, iters_per_epoch=2)


@pytest.fixture(scope="module")
def run_fit(weights_path):
    """A function that fits the slides in a directory, with `out` there as the work directory, and returns the log."""

    def run_fit(directory, **options):
        messages = []
        defaults = dict(slides=directory / "slides", annotations=directory / "annotations", work_dir=directory / "out")
        defaults |= dict(backbone=weights_path, tile_size=TILE_SIZE, image_size=16, finetune=False, label_budget=6)
        defaults |= dict(flip=False, colour=False, max_labeled_tiles=100, max_unlabeled_tiles=10)
        sawtk.fit(log_fn=messages.append, **defaults | options)
        return "\n".join(messages)

    return run_fit


@pytest.fixture(scope="module")
def fit_result(tmp_path_factory, run_fit):
    """The directory and log of a fit with a bounds offset, a wrong label, a tiny region and an unannotated slide."""
    directory = tmp_path_factory.mktemp("slides")
    write_slide(directory, "a", [*REGIONS, ("stroma", MISLABELED_BOX)], write_offset_slide, ".scn")
    write_slide(directory, "b", [*REGIONS, ("tumor", (300, 200, 10, 10))])
    write_slide(directory, "c")
    write_slide(directory, "<d>", None)
    return directory, run_fit(directory)


@pytest.fixture
def directory(tmp_path):
    for stem in "ab":
        write_slide(tmp_path, stem)
    return tmp_path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))[1:]


def read_features(path):
    return json.loads(path.read_text())["features"]


def test_model_classifies_the_tiles_of_held_out_slides(fit_result):
    directory, log = fit_result
    assert json.loads((directory / "out/comparison.json").read_text())["bacc"] > 95
    assert "optimistic" not in log


def test_log_states_the_sampling_and_the_next_command(fit_result):
    directory, log = fit_result
    assert "unlabeled tiles: at most 10 per slide" in log
    assert log.endswith(f"Next: sawtk segment {directory / 'out'} SLIDES --out-dir DIR")


def test_work_directory_has_slide_files_instead_of_image_lists(fit_result):
    work_dir = fit_result[0] / "out"
    assert sorted(path.stem for path in (work_dir / "tissue").iterdir()) == ["<d>", "a", "b", "c"]
    assert ["a", "", "labeled", "stroma", "13", "13"] in read_rows(work_dir / "tile_counts.csv")
    assert [row[:2] for row in read_rows(work_dir / "regions_without_tiles.csv")] == [["b", "tumor"]]
    assert not any((work_dir / name).exists() for name in ("to_label.csv", "label.html", "label_issues.csv"))


def test_cache_holds_no_pixels(fit_result):
    assert {path.name.split("-")[0] for path in (fit_result[0] / "out/cache").iterdir()} == {"features", "readable"}


def test_report_names_the_geojson_directories_and_escapes_slide_names(fit_result):
    report = (fit_result[0] / "out/report.html").read_text()
    assert all(text in report for text in ("to_annotate", "doubtful_tiles", "&lt;d&gt;"))
    assert "<d>" not in report


def test_doubtful_tile_is_in_the_coordinates_of_the_annotations(fit_result):
    (feature,) = read_features(fit_result[0] / "out/doubtful_tiles/a.geojson")
    assert np.min(feature["geometry"]["coordinates"][0], 0).tolist() == list(MISLABELED_BOX[:2])
    assert feature["properties"]["name"].startswith("annotated stroma, predicted tumor")


def test_suggested_regions_are_not_read_back_as_labels(fit_result):
    annotations = read_annotations((fit_result[0] / "out/to_annotate").glob("*.geojson"), (448, 320))
    assert (annotations.geometries, annotations.skipped_counts) == ({}, {"unclassified objects": 6})


def test_report_command_keeps_an_edited_suggestion(fit_result):
    work_dir = fit_result[0] / "out"
    path = next((work_dir / "to_annotate").glob("*.geojson"))
    edited_text = path.read_text() + "\n"
    path.write_text(edited_text)
    report_path = sawtk.report(work_dir)
    assert path.read_text() == edited_text
    assert sum(len(read_features(path)) for path in (work_dir / "to_annotate_2").glob("*.geojson")) == 6
    assert "to_annotate_2" in report_path.read_text()


def test_checkpoint_has_the_tile_options_and_the_training_slides(fit_result):
    directory, _ = fit_result
    checkpoint = read_checkpoint(directory / "out")
    hashes = unpack_training_images(checkpoint, SLIDES_CHECKPOINT_KEY)
    digests = (compute_slide_digest(directory / "slides" / name) for name in ("a.scn", "b.tiff", "c.tiff"))
    assert checkpoint["preprocessing"]["tiles"].items() >= dict(tile_size=TILE_SIZE, target_mpp=0.5).items()
    assert hashes.labeled.tolist() == compact_digests(digests).tolist()
    assert set(hashes.groups) == set(hash_group_names("abc"))


def test_written_config_trains_the_same_head(fit_result, tmp_path):
    work_dir = fit_result[0] / "out"
    sawtk.train(work_dir / "config.py", tmp_path)
    weights = [read_checkpoint(path)["classifier"]["state"]["weight"] for path in (work_dir, tmp_path)]
    torch.testing.assert_close(*weights, atol=0.05 * float(weights[0].abs().max()), rtol=0)


def test_model_exports_to_onnx(fit_result, cli, tmp_path):
    assert cli("export", fit_result[0] / "out", tmp_path / "model.onnx")[0] == 0
    assert (tmp_path / "model.onnx").stat().st_size


def test_test_command_scores_the_validation_slide_with_the_trained_tile_size(directory, run_fit):
    run_fit(directory, val_slides=directory / "slides/b.tiff")
    scores = sawtk.test(directory / "out/config.py", directory / "out", overrides={"data.tiles.tile_size": 300})
    assert scores["bacc"] == 100


def test_single_slide_score_is_called_optimistic(tmp_path, run_fit):
    write_slide(tmp_path, "a")
    assert "The score is optimistic" in run_fit(tmp_path)
    assert "The score is optimistic" in (tmp_path / "out/report.html").read_text()


def test_tile_limits_follow_the_time_limit(directory, run_fit, monkeypatch):
    monkeypatch.setattr(fit_slides, "_measure_tile_seconds", lambda *_: 10)
    log = run_fit(directory, time_limit=700, max_labeled_tiles=None, max_unlabeled_tiles=None)
    assert "at most 6 per class and slide" in log
    assert "at most 17 per slide" in log


def test_corrupt_slide_gives_a_model_and_status_1(directory, weights_path, cli):
    (directory / "slides/broken.svs").write_bytes(b"not a slide")
    status, _, stderr = cli(
        *("fit", "--slides", directory / "slides", "--annotations", directory / "annotations"),
        *("--work-dir", directory / "out", "--backbone", weights_path, "--no-finetune"),
        *("--tile-size", TILE_SIZE, "--image-size", 16, "--source-mpp", "a=0.5"),
    )
    assert (status, "trained without 1 unusable" in stderr) == (1, True)
    assert [row[0] for row in read_rows(directory / "out/left_out.csv")] == [str(directory / "slides/broken.svs")]
    assert sawtk.load(directory / "out").classes == ["stroma", "tumor"]


def test_interrupted_fit_embeds_no_tile_twice_after_annotations_grow(directory, run_fit, monkeypatch):
    append_rows, appended_keys = RowCache.append, []

    def append_or_interrupt(cache, keys, rows):
        append_rows(cache, keys, rows)
        is_first_batch = not appended_keys
        if cache.directory.name.startswith("features"):
            appended_keys.extend((cache.directory, key) for key in keys)
            if is_first_batch:
                raise KeyboardInterrupt

    monkeypatch.setattr(RowCache, "append", append_or_interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_fit(directory)
    first_count = len(appended_keys)
    write_annotations(directory / "annotations/a.geojson", [*REGIONS, ("tumor", (288, 192, 64, 64))])
    run_fit(directory)
    assert first_count < len(appended_keys) == len(set(appended_keys))


def test_trained_candidate_uses_stain_jitter_and_the_eight_symmetries(directory, run_fit):
    overrides = {"train_cfg": SHORT_TRAIN_CFG, "data.batch_size": dict(labeled=4, unlabeled=4)}
    val_slides = directory / "slides/b.tiff"
    run_fit(directory, flip=True, colour=True, overrides=overrides, val_slides=val_slides, max_labeled_tiles=4)
    transforms = {
        item["type"]: item for item in read_checkpoint(directory / "out")["config"]["data"]["views"]["strong"]
    }
    assert {"StainJitter", "RandomDihedral"} <= transforms.keys()
    assert transforms["RandAugment"]["colour"] is False


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Pass --labeled, or --slides"),
        (["--slides", "slides"], "--slides needs --annotations"),
        (["--labeled", "images", "--annotations", "annotations"], "--annotations needs --slides"),
        (["--slides", "slides", "--annotations", "annotations", "--unlabeled", "more"], "cannot be combined"),
        (["--slides", ".", "--annotations", "annotations"], "its outputs would be read as slides"),
    ],
)
def test_conflicting_arguments_are_rejected(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    assert message in get_command_error(cli, "fit", "--work-dir", "out", *arguments)


def test_example_config_trains_with_saw_through_the_train_tool(directory, monkeypatch):
    monkeypatch.chdir(directory)
    overrides = [f"data.tiles.tile_size={TILE_SIZE}", "data.max_unlabeled_tiles=5", f"train_cfg={SHORT_TRAIN_CFG}"]
    overrides += ["model.backbone.pretrained=False", "data.batch_size=dict(labeled=2,unlabeled=2)"]
    config_path = str(toy.ROOT / "examples/slides.py")
    monkeypatch.setattr(sys, "argv", ["train.py", config_path, "--work-dir", "out", "--cfg-options", *overrides])
    runpy.run_path(str(toy.ROOT / "tools/train.py"), run_name="__main__")
    assert sum(json.loads((directory / "out/metrics.json").read_text())["pseudo_label_counts"]) == 10
    assert ["b", "", "labeled", "tumor", "12", "12"] in read_rows(directory / "out/tile_counts.csv")
