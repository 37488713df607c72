"""One label per large image: `fit` with tiles, and the commands on its model."""

import csv
import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from toy import slides

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.cli.main import main
from sawtk.errors import SawtkError
from sawtk.inference import bag_source
from sawtk.inference.embedding import Embedder
from sawtk.registry import BACKBONES

TILE_SIZE = 16
DEFECT_SIZE = 3
OVERRIDES = {
    "env_cfg": dict(device="cpu", precision="float32"),
    "model.backbone": dict(_delete_=True, type="ToyContrast"),
}


@BACKBONES.register_module()
class ToyContrast(torch.nn.Module):
    """Returns a constant, the mean intensity, and the largest second difference along each axis."""

    def forward(self, images):
        mean = images.mean((1, 2, 3))
        contrasts = [images.diff(2, axis).abs().amax((1, 2, 3)) for axis in (2, 3)]
        return torch.stack([torch.full_like(mean, 10), mean, *contrasts], 1)


def write_photos(directory, count, seed):
    """Write photos of two sizes that are no multiples of `TILE_SIZE`. Return the center of each defect by path."""
    generator = np.random.default_rng(seed)
    centers = {}
    for index in range(count):
        width, height = (70, 40) if index % 4 < 2 else (66, 30)
        texture = Image.fromarray(generator.normal(150, 25, (6, 10)).clip(0, 255).astype(np.uint8))
        pixels = np.array(texture.resize((width, height), Image.Resampling.BILINEAR))
        path = directory / ["ok", "defect"][index % 2] / f"{index}.png"
        if index % 2:
            x, y = generator.integers(0, [width - DEFECT_SIZE + 1, height - DEFECT_SIZE + 1])
            if index == 1:
                x, y = width - DEFECT_SIZE, height - DEFECT_SIZE
            defect = pixels[y : y + DEFECT_SIZE, x : x + DEFECT_SIZE]
            defect[:] = defect + np.array([[1, -1, 1], [-1, 0, -1], [1, -1, 1]]) * 50  # Any reduction averages it out.
            centers[str(path)] = (x + 1, y + 1)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    return centers


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_comparison(work_dir):
    return json.loads((work_dir / "comparison.json").read_text())


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("bags")
    write_photos(root / "labeled", 32, seed=0)
    write_photos(root / "pool", 4, seed=1)
    return root


@pytest.fixture(scope="module")
def run_fit(root):
    def run_fit(work_dir, labeled=root / "labeled", **options):
        defaults = dict(backbone="resnet18", image_size=TILE_SIZE, cache_dir=root / "cache")
        defaults |= dict(overrides=OVERRIDES, log_fn=lambda _: None)
        return sawtk.fit(labeled, work_dir=work_dir, **defaults | options)

    return run_fit


@pytest.fixture(scope="module")
def work_dir(root, run_fit):
    """The result of `fit` without `tile_size`."""
    run_fit(root / "model", unlabeled=root / "pool")
    return root / "model"


@pytest.fixture(scope="module")
def new_centers(root):
    return write_photos(root / "new", 12, seed=2)


def test_fit_tries_tiles_from_coarse_to_fine_when_whole_images_score_near_chance(work_dir):
    whole, *candidates = read_comparison(work_dir)["candidates"]
    assert whole["bacc"][0] < 70
    assert [candidate["backbone"].split(", ")[-1] for candidate in candidates[:4]] == [
        f"{pooling} of {side} px tiles" for side in (32, 16) for pooling in ("max", "attention")
    ]
    assert all(candidate["bacc"][0] > 90 for candidate in candidates[2:])
    assert sawtk.load(work_dir).bag_reader.tiling.downsample == 1


def test_predict_gives_a_box_around_the_defect_and_a_heat_map(root, work_dir, new_centers, tmp_path):
    broken_path = tmp_path / "0.png"
    broken_path.write_bytes(b"not an image")
    arguments = [work_dir, broken_path, root / "new", "--out", tmp_path / "out.csv", "--heatmaps", tmp_path / "maps"]
    with pytest.raises(SystemExit, match="1"):
        main(["predict", *map(str, arguments), "--details"])
    broken_row, *rows = read_rows(tmp_path / "out.csv")
    assert broken_row["label"] == broken_row["tile_x"] == ""
    assert [row["label"] for row in rows] == ["defect"] * 6 + ["ok"] * 6
    for row in rows[:6]:
        x, y = new_centers[row["path"]]
        assert 0 <= x - int(row["tile_x"]) < int(row["tile_width"]) == TILE_SIZE
        assert 0 <= y - int(row["tile_y"]) < int(row["tile_height"]) == TILE_SIZE
    expected_names = {"0_2.png", *(f"{index}.png" for index in range(1, 12))}
    assert {path.name for path in (tmp_path / "maps").glob("*.png")} == expected_names
    red, _, blue = np.array(Image.open(tmp_path / "maps/1.png")).astype(int).transpose(2, 0, 1)
    assert (red - blue)[-8, -8] > 100  # The corner has the defect, so its tile has the full tint.


def test_heat_maps_do_not_replace_other_files(root, work_dir, new_centers, tmp_path):
    path = root / "new/defect/1.png"
    content = path.read_bytes()
    with pytest.raises(SawtkError, match="Choose another --heatmaps"):
        sawtk.load(work_dir).write_csv([path], tmp_path / "out.csv", heatmaps=path.parent)
    assert path.read_bytes() == content


def test_segment_refuses_the_model(root, work_dir, tmp_path):
    with pytest.raises(SawtkError, match="--heatmaps"):
        sawtk.segment(work_dir, root / "labeled/ok/0.png", out_dir=tmp_path)


def test_arrays_and_files_get_the_same_probabilities(root, work_dir, new_centers):
    path = root / "new/defect/3.png"
    from_file, from_array = sawtk.load(work_dir).predict_proba([path, np.array(Image.open(path))])
    np.testing.assert_allclose(from_file, from_array, atol=1e-6)


def test_evaluate_and_calibrate_leave_out_the_training_photos(root, work_dir, new_centers, tmp_path):
    sources = [root / "new", root / "labeled"]
    metrics = sawtk.evaluate(work_dir, sources, out_dir=tmp_path / "scores")
    assert (metrics["image_count"], metrics["left_out"]) == (12, {"training": 32})
    checkpoint_path = shutil.copy(work_dir / "latest.pth", tmp_path / "model.pth")
    sawtk.calibrate(checkpoint_path, val=sources)
    assert len(sawtk.load(checkpoint_path).calibration.held_out.labels) == 12


def test_report_shows_the_evidence(work_dir):
    original_page = (work_dir / "report.html").read_text()
    sawtk.report(work_dir)
    for page in (original_page, (work_dir / "report.html").read_text()):
        assert page.count('alt="heat map"') == page.count('alt="strongest tile"') == 6


def test_refit_embeds_no_tile_and_keeps_the_model(root, work_dir, run_fit, monkeypatch):
    monkeypatch.setattr(Embedder, "embed_inputs", lambda *_: pytest.fail("A cached tile was embedded."))
    run_fit(work_dir, unlabeled=root / "pool")
    assert not (work_dir / "previous").exists()


def test_config_trains_the_same_head(work_dir, tmp_path):
    sawtk.train(work_dir / "config.py", tmp_path)
    first, second = (read_checkpoint(path)["classifier"]["state"]["weight"] for path in (work_dir, tmp_path))
    torch.testing.assert_close(first, second, atol=1e-3, rtol=1e-3)
    with pytest.raises(SawtkError, match=r"model\.frozen=True"):
        sawtk.train(work_dir / "config.py", tmp_path / "unfrozen", overrides={"model.frozen": False})


def test_attention_model_resumes_tests_and_exports(root, work_dir, new_centers, tmp_path):
    overrides = {"model.backbone.pooling": "attention", "data.files.val": str(root / "new")}
    record = sawtk.train(work_dir / "config.py", tmp_path, overrides=overrides)
    assert sawtk.train(work_dir / "config.py", tmp_path, True, overrides)["recall"] == record["recall"]
    assert sawtk.test(work_dir / "config.py", tmp_path / "latest.pth", overrides)["recall"] == record["recall"]
    sawtk.export(tmp_path, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    tiling = json.loads(session.get_modelmeta().custom_metadata_map["tiling"])
    assert (tiling["tile_size"], tiling["downsample"]) == (TILE_SIZE, 1)
    path = root / "new/defect/1.png"
    pixels = np.array(Image.open(path).convert("RGB"))
    tiles = np.array([pixels[y : y + 16, x : x + 16] for y in (0, 16, 24) for x in (0, 16, 32, 48, 54)])
    (probabilities,) = session.run(None, {"tiles": tiles})
    np.testing.assert_allclose(probabilities, sawtk.load(tmp_path, precision="float32").predict_proba(path), atol=1e-3)


def test_attention_is_never_fitted_on_held_out_images(run_fit, tmp_path, monkeypatch):
    fitted_rows = []
    fit_attention = bag_source.fit_attention

    def record_rows(pooling, labeled, *arguments):
        fitted_rows.append(labeled.rows.tolist())
        fit_attention(pooling, labeled, *arguments)

    monkeypatch.setattr(bag_source, "fit_attention", record_rows)
    run_fit(tmp_path, tile_size=TILE_SIZE, time_limit=0.001)
    first_repeat_rows = [row for rows in fitted_rows[:5] for row in rows]
    assert np.bincount(first_repeat_rows).tolist() == [4] * 32


def test_without_time_the_model_stores_the_coarsest_scale(root, run_fit, tmp_path):
    write_photos(root / "val", 30, seed=3)
    run_fit(tmp_path, val=root / "val", tile_size=TILE_SIZE, time_limit=0.001)
    assert read_comparison(tmp_path)["scored_on"] == "the validation images"
    assert sawtk.load(tmp_path).bag_reader.tiling.downsample == 2
    assert "16 px tiles" in read_comparison(tmp_path)["skipped"][0]


def test_tiles_cannot_be_combined_with_training(run_fit, tmp_path):
    with pytest.raises(SawtkError, match=r"--tile-size .* Remove --finetune"):
        run_fit(tmp_path, tile_size=TILE_SIZE, finetune=True)


def write_slide(path, has_lesion, seed):
    """Write a slide whose left half is tissue. A lesion is centered on (40, 72)."""
    pixels = slides.make_tissue(256, 128, [((0, 0, 128, 128), slides.PINK)], seed)
    if has_lesion:
        pixels[68:76:2, 36:44] = slides.PURPLE
    path.parent.mkdir(parents=True, exist_ok=True)
    return slides.write_aperio_slide(path, pixels, downsamples=(1, 2))


def test_slides_use_their_tissue_tiles_and_no_associated_image(run_fit, tmp_path):
    for index in range(6):
        write_slide(tmp_path / "labeled" / ["normal", "tumor"][index % 2] / f"{index}.svs", index % 2, index)
    write_slide(tmp_path / "pool/good.svs", True, 10)
    slides.corrupt_tile(write_slide(tmp_path / "pool/corrupt.svs", True, 11), 70, 70)
    work_dir, cache_dir = tmp_path / "model", tmp_path / "cache"
    options = dict(unlabeled=tmp_path / "pool", cache_dir=cache_dir, tile_size=TILE_SIZE, target_mpp=0.5)
    model = run_fit(work_dir, tmp_path / "labeled", **options)
    assert "corrupt.svs" in (work_dir / "left_out.csv").read_text()
    assert read_comparison(work_dir)["pool_sample"] == [1, 1]
    (thumbnails_path,) = cache_dir.rglob("uint8-16-16-3.rows")
    thumbnails = np.fromfile(thumbnails_path, np.uint8).reshape(-1, 3)
    assert np.abs(thumbnails - np.array(slides.ASSOCIATED_COLOR)).sum(1).min() > 200

    path = write_slide(tmp_path / "new/tumor/new.svs", True, 20)
    with model.bag_reader.open_bag(path) as bag:
        assert (len(bag.boxes), bag.boxes[:, 0].max()) == (64, 112)
    model.write_csv([path], tmp_path / "out.csv", details=True, heatmaps=tmp_path / "maps")
    (row,) = read_rows(tmp_path / "out.csv")
    assert (row["label"], row["tile_x"], row["tile_y"]) == ("tumor", "32", "64")
    metrics = sawtk.evaluate(work_dir, [tmp_path / "labeled", tmp_path / "new"], out_dir=tmp_path / "scores")
    assert (metrics["image_count"], metrics["left_out"]) == (1, {"training": 6})
