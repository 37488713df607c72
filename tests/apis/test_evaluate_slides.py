"""`sawtk evaluate --slides` with a model that tells pink tissue from purple."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from toy.annotations import create_feature, write_features
from toy.slides import PINK, PURPLE, corrupt_tile, make_tissue, write_offset_slide, write_pyramid
from toy.thermal import make_thermal_config

import sawtk
from sawtk.checkpoints.format import read_checkpoint, write_checkpoint
from sawtk.errors import SawtkError

CLASSES = ("=pink <b>", "purple")
# Each is 2 x 4 tiles of 32 level-0 pixels. Right of them is glass.
PINK_BOX = (0, 0, 64, 128)
PURPLE_BOX = (64, 0, 64, 128)
CORRECT_REGIONS = ((CLASSES[0], PINK_BOX), (CLASSES[1], PURPLE_BOX))


def write_slide(directory, stem, seed, regions=CORRECT_REGIONS, write_file=write_pyramid):
    directory.mkdir(exist_ok=True)
    if regions:
        write_features(directory / f"{stem}.geojson", *(create_feature(*region) for region in regions))
    pixels = make_tissue(256, 128, [(PINK_BOX, PINK), (PURPLE_BOX, PURPLE)], seed)
    return write_file(directory / f"{stem}.{'tif' if write_file is write_pyramid else 'scn'}", pixels)


def write_patient_list(directory, **patients):
    path = directory / "slides.csv"
    path.write_text("path,patient\n" + "".join(f"{stem}.tif,{patient}\n" for stem, patient in patients.items()))
    return path


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def get_ious(metrics):
    return [scores["iou"] for scores in metrics["area"]["per_class"].values()]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A run on the annotated slides a and b of the patients P1 and P2, and the unannotated c, in `../slides`."""
    root = tmp_path_factory.mktemp("evaluate_slides")
    for seed, stem in enumerate("abc", 100):
        write_slide(root / "slides", stem, seed, CORRECT_REGIONS if stem != "c" else ())
    slide_list = write_patient_list(root / "slides", a="P1", b="P2", c="P3")
    config = make_thermal_config(None)
    config["data"] |= dict(
        type="SlideTiles",
        files=dict(slides=str(slide_list), annotations=str(root / "slides")),
        tiles=dict(tile_size=16, target_mpp=1),
        image_size=16,
        cache_dir=str(root / "cache"),
    )
    config["model"] = dict(type="FixMatch", backbone=dict(type="toy_net", noisy=False))
    config["train_cfg"]["iters_per_epoch"] = 40
    sawtk.train(config, root / "run")
    return root / "run"


@pytest.fixture
def evaluate(run, tmp_path):
    """Return a function that evaluates on the slides in `tmp_path`."""
    return lambda **options: sawtk.evaluate(run, **{"slides": tmp_path, "annotations": tmp_path} | options)


def test_command_scores_a_slide_with_a_bounds_offset(cli, run, evaluate, tmp_path):
    write_slide(tmp_path, "x", 0, write_file=write_offset_slide)
    expected = evaluate()
    arguments = ("--slides", tmp_path, "--annotations", tmp_path, "--out-dir", tmp_path / "out")
    status, stdout, _ = cli("evaluate", run, *arguments)
    assert (status, expected["image_count"], expected["bacc"], get_ious(expected)) == (0, 16, 100, [100, 100])
    assert "purple: IoU 100.0, Dice 100.0" in stdout
    assert json.loads((tmp_path / "out/metrics.json").read_text()) == expected


def test_output_directory_among_the_slides_is_not_read_again(evaluate, tmp_path):
    write_slide(tmp_path, "x", 0)
    assert evaluate(out_dir=tmp_path / "out") == evaluate(out_dir=tmp_path / "out")


def test_areas_are_exact_and_within_the_annotations(evaluate, tmp_path):
    write_slide(tmp_path, "x", 0, [(CLASSES[0], (0, 0, 74, 100)), (CLASSES[1], (74, 0, 30, 100))])
    metrics = evaluate()
    assert get_ious(metrics) == pytest.approx([100 * 64 / 74, 100 * 30 / 40])
    assert metrics["area"]["per_class"]["purple"]["dice"] == pytest.approx(100 * 60 / 70)


def test_annotated_area_that_detection_missed_counts_as_an_error(evaluate, tmp_path):
    write_slide(tmp_path, "x", 0, [*CORRECT_REGIONS, (CLASSES[0], (192, 0, 64, 128))])
    metrics = evaluate()
    assert (metrics["image_count"], get_ious(metrics)) == (24, [50, 100])
    assert metrics["area"]["per_class"][CLASSES[0]]["unclassified"] == 50
    assert evaluate(tissue="off")["area"]["unclassified"] == 0


def test_errors_have_coordinates_and_pictures(evaluate, tmp_path):
    regions = [(CLASSES[0], PINK_BOX), (CLASSES[0], (96, 32, 32, 32))]
    path = write_slide(tmp_path, "x", 0, regions, write_offset_slide)
    evaluate(out_dir=tmp_path / "out")
    (row,) = read_rows(tmp_path / "out/errors.csv")
    assert list(row.values())[:7] == [str(path), "416", "224", "32", "32", f"'{CLASSES[0]}", "purple"]
    report = (tmp_path / "out/report.html").read_text()
    assert report.count('class="thumbnail"') == 1
    assert "x.scn (x=416, y=224)" in report
    assert CLASSES[0] not in report


@pytest.mark.parametrize(("patients", "group_count"), [("QRSTU", 5), ("QQRRS", 3)])
def test_intervals_are_over_patients(evaluate, tmp_path, patients, group_count):
    for seed, stem in enumerate("vwxyz"):
        write_slide(tmp_path, stem, seed)
    metrics = evaluate(slides=write_patient_list(tmp_path, **dict(zip("vwxyz", patients, strict=True))))
    assert metrics["group_count"] == group_count
    if group_count == 5:  # The Clopper-Pearson bound for 5 of 5 is 47.8.
        assert metrics["intervals"]["acc"][0] == pytest.approx(47.8, abs=4)
        assert metrics["area"]["per_class"]["purple"]["iou_interval"][0] == pytest.approx(47.8, abs=4)
    else:
        assert metrics["intervals"] is None


def test_training_slides_and_patients_are_left_out(run, evaluate, tmp_path):
    for seed, stem in enumerate(["renamed", "patient", "pool", "new", "copy"]):
        write_slide(tmp_path, stem, seed)
    write_slide(tmp_path, "bare", 9, ())
    shutil.copy(run.parent / "slides/a.tif", tmp_path / "renamed.tif")
    shutil.copy(run.parent / "slides/c.tif", tmp_path / "pool.tif")
    shutil.copy(tmp_path / "new.tif", tmp_path / "copy.tif")
    slide_list = write_patient_list(tmp_path, renamed="", patient="p02", pool="", new="", copy="", bare="")
    metrics = evaluate(slides=slide_list, out_dir=tmp_path / "out")
    assert {Path(row["path"]).stem: row["reason"] for row in read_rows(tmp_path / "out/left_out.csv")} == {
        "renamed": "training",
        "patient": "training_group",
        "pool": "training_unlabeled",
        "copy": "duplicate",
        "bare": "no_label",
    }
    assert (metrics["image_count"], sum(metrics["left_out"].values())) == (16, 5)
    assert evaluate(slides=slide_list, include_unlabeled=True)["overlap"]["unlabeled"] == 1


def test_only_training_slides_is_an_error(run, evaluate):
    with pytest.raises(SawtkError, match=r"No slide is left.* 2 used in training with a label"):
        evaluate(slides=run.parent / "slides", annotations=run.parent / "slides")


def test_corrupt_slide_and_tile_are_reported_after_the_rest(cli, run, tmp_path):
    write_slide(tmp_path, "w", 0).write_bytes(b"II*\0truncated")
    corrupt_tile(write_slide(tmp_path, "x", 1), 0, 0)
    write_slide(tmp_path, "y", 2)
    arguments = ("--slides", tmp_path, "--annotations", tmp_path, "--out-dir", tmp_path / "out")
    status, _, stderr = cli("evaluate", run, *arguments)
    metrics = json.loads((tmp_path / "out/metrics.json").read_text())
    assert (status, metrics["left_out"], len(metrics["errors"])) == (1, {"unreadable": 1}, 5)
    assert [(slide["tile_count"], slide["unclassified"]) for slide in metrics["slides"]] == [(12, 25), (16, 0)]
    assert "w.tif" in stderr


@pytest.mark.parametrize("tile_size", [16, 8])
def test_compare_pairs_tiles_by_position(run, evaluate, tmp_path, tile_size):
    checkpoint = read_checkpoint(run)
    checkpoint["preprocessing"]["tiles"]["tile_size"] = tile_size
    write_checkpoint(tmp_path / "swapped.pt", checkpoint | {"classes": list(CLASSES[::-1])})
    write_slide(tmp_path, "x", 0, [(CLASSES[0], (0, 0, 96, 128)), (CLASSES[1], (96, 0, 32, 128))])
    comparison = evaluate(compare=tmp_path / "swapped.pt", out_dir=tmp_path / "out")["comparison"]
    assert (comparison["only_model_correct"], comparison["only_other_correct"]) == (12, 4)
    assert get_ious(comparison) == [0, 25]


def test_class_that_the_model_lacks_is_a_false_positive_area(evaluate, tmp_path):
    write_slide(tmp_path, "x", 0, [CORRECT_REGIONS[1], (CLASSES[0], (0, 0, 64, 96)), ("fat", (0, 96, 64, 32))])
    metrics = evaluate()
    assert (metrics["unknown"]["counts"], metrics["acc"], get_ious(metrics)) == ({"fat": 2}, 100, [75, 100])


@pytest.mark.parametrize(
    ("region", "options", "message"),
    [
        (("Purple", PURPLE_BOX), {}, "differ only in spelling"),
        (("fat", PURPLE_BOX), {}, r"None of the labels \['fat'\]"),
        (("purple", (900, 0, 64, 64)), {}, "outside the slide"),
        (("purple", (70, 0, 9, 9)), {}, "lower --min-label-fraction"),
        (("purple", PURPLE_BOX), {"annotations": None}, "both --slides and --annotations"),
        (("purple", PURPLE_BOX), {"labeled": "images"}, "either labeled images"),
        (("purple", PURPLE_BOX), {"mask_class": "1=a"}, "Did you mean 'mask_classes'"),
    ],
)
def test_invalid_input_names_the_cause(evaluate, tmp_path, region, options, message):
    write_slide(tmp_path, "x", 0, [region])
    with pytest.raises(SawtkError, match=message):
        evaluate(**options)


def test_command_accepts_image_sources_after_an_option(cli, run, tmp_path):
    status, _, stderr = cli("evaluate", run, "--out-dir", tmp_path, tmp_path / "missing")
    assert (status, "There is no file or directory" in stderr) == (1, True)
