import json
import shutil
from unittest import mock

import numpy as np
import openslide
import pytest
import shapely
import tifffile
import torch
import toy
from PIL import Image
from toy.calibration import read_csv_rows, store_calibration
from toy.commands import get_command_error
from toy.slides import corrupt_tile, make_tissue, write_geotiff, write_offset_slide, write_pyramid

import sawtk
from sawtk import SawtkError
from sawtk.calibration.decision import Thresholds
from sawtk.checkpoints.format import read_checkpoint, write_checkpoint
from sawtk.slides.options import TileOptions

RED, GREEN, BLUE, _ = toy.CLASS_COLORS
PIXELS = make_tissue(512, 384, [((64, 64, 128, 256), RED), ((192, 64, 256, 256), GREEN)])
SUFFIXES = {".geojson", ".csv", ".tiff", ".png", ".areas.csv", ".to_annotate.geojson"}


@pytest.fixture
def model(finished_run, tmp_path):
    """A work directory whose model has tiles of 32 px at 1 micron per pixel, which is 64 px of a test slide."""
    checkpoint = read_checkpoint(finished_run)
    checkpoint["preprocessing"]["tiles"] = TileOptions(32, 1.0).to_checkpoint()
    write_checkpoint(tmp_path / "model/latest.pth", checkpoint)
    return tmp_path / "model"


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "slides").mkdir()
    return write_pyramid(tmp_path / "slides/a.tiff", PIXELS)


@pytest.fixture
def maps(tmp_path):
    return tmp_path / "maps"


@pytest.fixture(autouse=True)
def skip_overlay(request, monkeypatch):
    """Drawing takes most of a run's time."""
    if "overlay" not in request.node.name:
        monkeypatch.setattr("sawtk.workflows.segment.outputs.render_slide_overlay", lambda *_: b"png")


def read_features(path):
    return json.loads(path.read_text())["features"]


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


def get_pixel_areas(result):
    return {name: area["area_pixels"] for name, area in result.areas.items() if area["area_pixels"]}


def test_command_writes_the_tiles_areas_and_overlay(cli, model, slide, maps):
    status, stdout, _ = cli("segment", model, slide.parent, "--out-dir", maps)
    assert (status, set(read_files(maps))) == (0, {f"a{suffix}" for suffix in SUFFIXES})
    assert "green: 0.01638 mm2 (66.7%)" in stdout
    rows = read_csv_rows(maps / "a.csv")
    assert ",".join(rows[0]) == "x,y,width,height,label,confidence,red,green,blue,yellow,unknown_score,slide"
    assert [list(row.values())[:5] for row in rows] == [
        [str(x), str(y), "64", "64", "red" if x < 192 else "green"]
        for y in range(64, 320, 64)
        for x in range(64, 448, 64)
    ]
    areas = {row["label"]: float(row["area_mm2"]) for row in read_csv_rows(maps / "a.areas.csv")}
    assert (areas["red"], areas["green"], areas["blue"]) == (0.008192, 0.016384, 0)
    overlay = np.array(Image.open(maps / "a.png").convert("RGB"))
    for feature in read_features(maps / "a.geojson"):  # Only the legend has the unblended color.
        assert (overlay[:, 1100:] == feature["properties"]["classification"]["color"]).all(2).sum() > 100


def test_polygons_and_heat_map_lie_on_their_pixels_despite_a_bounds_offset(model, tmp_path, maps):
    slide_path = write_offset_slide(tmp_path / "a.scn", PIXELS, origin=(320, 192))
    sawtk.segment(model, slide_path, maps)
    features = {item["properties"]["classification"]["name"]: item for item in read_features(maps / "a.geojson")}
    assert set(features) == {"red", "green"}
    with openslide.OpenSlide(slide_path) as source, openslide.OpenSlide(maps / "a.tiff") as heat_map:
        downsample = float(heat_map.properties["openslide.mpp-x"]) / 0.5
        for name, color in {"red": RED, "green": GREEN}.items():
            left, top, right, bottom = map(int, shapely.geometry.shape(features[name]["geometry"]).bounds)
            box = np.array([left + 320, top + 192, right - left, bottom - top])
            assert abs(np.array(source.read_region(box[:2], 0, box[2:]))[..., :3] - color).max() <= 12
            map_box = (box / downsample).round().astype(int)
            map_pixels = np.array(heat_map.read_region(map_box[:2], 0, map_box[2:]))[..., :3]
            assert (map_pixels == features[name]["properties"]["classification"]["color"]).all()
    for feature in read_features(maps / "a.to_annotate.geojson"):
        assert shapely.box(64, 64, 448, 320).covers(shapely.geometry.shape(feature["geometry"]))


@pytest.mark.parametrize("stride", [16, 13])
def test_overlapping_tiles_are_counted_once(model, tmp_path, maps, stride):
    slide_path = write_pyramid(tmp_path / "a.tiff", make_tissue(200, 150, [((0, 0, 200, 150), RED)]))
    (result,) = sawtk.segment(model, slide_path, maps, stride=stride)
    assert result.tile_count >= 24
    assert get_pixel_areas(result) == {"red": 200 * 150}


def test_smoothing_removes_an_isolated_tile(model, tmp_path, maps):
    pixels = make_tissue(320, 320, [((0, 0, 320, 320), RED), ((128, 128, 64, 64), GREEN)])
    slide_path = write_pyramid(tmp_path / "a.tiff", pixels)
    assert get_pixel_areas(sawtk.segment(model, slide_path, maps)[0])["green"] == 64**2
    assert get_pixel_areas(sawtk.segment(model, slide_path, maps, smoothing=1)[0]) == {"red": 320**2}


def test_abstentions_have_their_own_area_and_an_empty_label(model, slide, maps):
    store_calibration(model, thresholds=Thresholds(torch.full((4,), torch.inf), torch.tensor([2.0, 0, 0, 0])))
    (result,) = sawtk.segment(model, slide, maps)
    assert get_pixel_areas(result) == {"green": 256 * 256, "(uncertain)": 128 * 256}
    assert {row["label"] for row in read_csv_rows(maps / "a.csv")} == {"", "green"}


def test_estimated_prior_uses_all_tiles_of_the_slide(model, slide, maps):
    store_calibration(model)
    with pytest.raises(SawtkError, match=r"at least 50 images .* there are 24"):
        sawtk.segment(model, slide, maps, prior="estimate")
    assert sawtk.segment(model, slide, maps, prior="estimate", stride=16)[0].tile_count > 50


def test_workers_give_the_same_outputs_and_restore_the_thread_count(model, slide, tmp_path, monkeypatch):
    monkeypatch.setattr("sawtk.workflows.segment.classify.get_batch_size", lambda *_: 2)
    sawtk.segment(model, slide, tmp_path / "one")
    torch.set_num_threads(2)
    try:
        sawtk.segment(model, slide, tmp_path / "two")
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert read_files(tmp_path / "one") == read_files(tmp_path / "two")


def test_geotiff_heat_map_keeps_its_map_position(finished_run, tmp_path, maps):
    slide_path = write_geotiff(tmp_path / "a.tif", PIXELS.astype(np.uint16) * 16)
    sawtk.segment(finished_run, slide_path, maps, tile_size=64, bands=[1, 2, 3], value_range=[0, 4080])
    with tifffile.TiffFile(maps / "a.tiff") as tiff:
        assert tiff.pages[0].shape == (384 / 8, 512 / 8)
        assert tiff.geotiff_metadata["ModelPixelScale"] == [80, 80, 0]
        assert tiff.geotiff_metadata["ModelTiepoint"] == [0, 0, 0, 500000, 4000000, 0]


def test_model_of_ordinary_images_needs_target_mpp_for_a_slide(cli, finished_run, slide, maps):
    arguments = "segment", finished_run, slide, "--out-dir", maps
    assert "--target-mpp" in get_command_error(cli, *arguments)
    assert not maps.exists()
    assert "24 tiles" in cli(*arguments, "--target-mpp", 1, "--tile-size", 32)[1]


def test_model_of_ordinary_images_gives_a_photo_the_probabilities_of_predict(finished_run, tmp_path, maps):
    Image.fromarray(PIXELS[32:96, 128:256]).save(tmp_path / "a.png")
    (result,) = sawtk.segment(finished_run, tmp_path / "a.png", maps, tile_size=64)
    expected = sawtk.load(finished_run).predict_proba([PIXELS[32:96, 128:192], PIXELS[32:96, 192:256]])
    assert [float(row["red"]) for row in read_csv_rows(maps / "a.csv")] == pytest.approx(expected[:, 0], abs=1e-5)
    assert result.areas["red"]["area_mm2"] is None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"stride": 33}, "stride is 33"),
        ({"smoothing": float("nan")}, "smoothing must be"),
        ({"label_budget": -1}, "label_budget must be"),
        ({"target_mpp": 2}, "trained with 1.0"),
        ({"source_mpp": {"b": 0.5}}, "Unknown slide in --source-mpp 'b'"),
        ({"tisue": "off"}, "Did you mean 'tissue'"),
    ],
)
def test_invalid_option_is_rejected(model, slide, maps, options, expected):
    with pytest.raises(SawtkError, match=expected):
        sawtk.segment(model, slide, maps, **options)
    assert not maps.exists()


def test_up_to_date_slide_is_skipped_and_keeps_edits(model, slide, maps):
    (first,) = sawtk.segment(model, slide, maps)
    (maps / "a.geojson").write_text("edited")
    (second,) = sawtk.segment(model, slide, maps)
    assert (first.skipped, second.skipped, second.areas) == (False, True, first.areas)
    assert (maps / "a.geojson").read_text() == "edited"


@pytest.mark.parametrize("change", ["model", "slide", "mask", "output", "stride", "source_mpp"])
def test_changed_input_is_not_skipped(model, slide, maps, tmp_path, change):
    mask_path = tmp_path / "mask.png"
    Image.new("L", (8, 6), 255).save(mask_path)
    sawtk.segment(model, slide, maps, tissue_masks=str(mask_path))
    if change == "model":
        store_calibration(model)
    elif change == "slide":
        write_pyramid(slide, PIXELS[::-1])
    elif change == "mask":
        Image.new("L", (16, 12), 255).save(mask_path)
    elif change == "output":
        (maps / "a.tiff").unlink()
    options = {"stride": {"stride": 16}, "source_mpp": {"source_mpp": 0.6}}.get(change, {})
    assert not sawtk.segment(model, slide, maps, tissue_masks=str(mask_path), **options)[0].skipped


def test_interrupted_run_keeps_the_earlier_outputs_and_resumes_per_slide(model, slide, maps):
    shutil.copy(slide, slide.with_name("b.tiff"))
    sawtk.segment(model, slide.parent, maps)
    earlier_table = (maps / "b.csv").read_bytes()
    failing_renderer = mock.Mock(side_effect=[b"png", KeyboardInterrupt])
    with (
        mock.patch("sawtk.workflows.segment.outputs.render_slide_overlay", failing_renderer),
        pytest.raises(KeyboardInterrupt),
    ):
        sawtk.segment(model, slide.parent, maps, stride=16)
    assert (maps / "b.csv").read_bytes() == earlier_table
    assert [result.skipped for result in sawtk.segment(model, slide.parent, maps, stride=16)] == [True, False]


def test_edited_output_is_never_replaced(model, slide, maps):
    sawtk.segment(model, slide, maps)
    (maps / "a.geojson").write_text("edited")
    expected = read_files(maps)
    with pytest.raises(SawtkError, match=r"a\.geojson exists, and was edited"):
        sawtk.segment(model, slide, maps, stride=16)
    assert read_files(maps) == expected


def test_slide_is_never_replaced(model, slide):
    expected = read_files(slide.parent)
    with pytest.raises(SawtkError, match="would replace the slide itself"):
        sawtk.segment(model, slide, slide.parent)
    with pytest.raises(SawtkError, match="outside the slide directory"):
        sawtk.segment(model, slide.parent, slide.parent / "maps")
    assert read_files(slide.parent) == expected


def test_outputs_of_another_slide_with_the_same_stem_are_not_replaced(model, slide, maps, tmp_path):
    sawtk.segment(model, slide, maps)
    with pytest.raises(SawtkError, match="output for another slide"):
        sawtk.segment(model, shutil.copy(slide, tmp_path), maps)


def test_slides_with_colliding_output_names_are_rejected(model, slide, maps):
    with pytest.raises(SawtkError, match=r"both have the output a\.areas\.csv"):
        sawtk.segment(model, [slide, shutil.copy(slide, slide.with_name("a.areas.tiff"))], maps)


def test_corrupt_slide_and_tile_are_reported_on_every_run_and_the_rest_continue(cli, model, slide, maps):
    slide.with_name("0.svs").write_bytes(b"not a slide")
    shutil.copy(slide, slide.with_name("b.tiff"))
    corrupt_tile(slide, 200, 200)
    for _ in range(2):
        status, stdout, stderr = cli("segment", model, slide.parent, "--out-dir", maps)
        assert status == 1
        assert all(text in stderr for text in ("0.svs: failed", "a.tiff: 1 unreadable tile(s)", "2 of 3 slide(s)"))
        assert all(text in stdout for text in ("a.tiff: 23 tiles\n", "b.tiff: 24 tiles"))
    assert [(row["x"], row["y"]) for row in read_csv_rows(maps / "a.csv") if not row["confidence"]] == [("192", "192")]
