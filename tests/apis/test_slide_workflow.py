"""`fit --slides`, `segment` and `evaluate --slides` together, on slides with a bounds offset."""

import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from toy.annotated_slides import write_slide
from toy.slides import ASSOCIATED_COLOR, PINK, PURPLE, make_tissue, write_aperio_slide, write_offset_slide

import sawtk
from sawtk import SawtkError
from sawtk.datasets.slide_tiles import SlideTiles
from sawtk.inference.predictor import Predictor

# At 1 micron per pixel, a tile has 32 x 32 pixels of a test slide.
TILE_OPTIONS = dict(tile_size=16, target_mpp=1)
IMAGE_SIZE = 24


@pytest.fixture(scope="module")
def trained_directory(tmp_path_factory):
    """A directory with `model`, trained on `slides` and `annotations`, and with another slide in `test`."""
    directory = tmp_path_factory.mktemp("workflow")
    torch.manual_seed(0)
    torch.save(timm.create_model("wrn_28_1").state_dict(), directory / "wrn_28_1.pth")
    write_slide(directory, "a", write_image=write_offset_slide, suffix=".scn")
    write_slide(directory, "b", write_image=write_aperio_slide, suffix=".svs")
    write_slide(directory / "test", "c", write_image=write_offset_slide, suffix=".scn")
    sawtk.fit(
        slides=directory / "slides",
        annotations=directory / "annotations",
        work_dir=directory / "model",
        backbone=directory / "wrn_28_1.pth",
        log_fn=lambda _: None,
        **dict(image_size=IMAGE_SIZE, finetune=False, flip=False, colour=False, label_budget=6),
        **dict(max_labeled_tiles=6, max_unlabeled_tiles=10, **TILE_OPTIONS),
    )
    return directory


@pytest.fixture(autouse=True)
def copy_inputs(trained_directory, tmp_path, monkeypatch):
    shutil.copytree(trained_directory, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sawtk.workflows.segment.outputs.render_slide_overlay", lambda *_: b"png")


def load_splits(slides="slides", annotations="annotations", **tile_options):
    files = dict(slides=slides, annotations=annotations)
    return SlideTiles(files, TILE_OPTIONS | tile_options, image_size=IMAGE_SIZE, cache_dir="cache").load()


def test_segment_classifies_the_pixels_that_training_reads():
    tiles = []
    iter_decisions = Predictor.iter_decisions

    def record_tiles(predictor, images):
        tiles.extend(images := list(images))
        return iter_decisions(predictor, images)

    with mock.patch.object(Predictor, "iter_decisions", record_tiles):
        sawtk.segment("model", "slides", "maps", label_budget=0)
    training_tiles = load_splits().images[:]
    assert sorted(tile.tobytes() for tile in tiles) == sorted(tile.tobytes() for tile in training_tiles)
    assert not (training_tiles == ASSOCIATED_COLOR).all(-1).any()


def test_output_directory_of_segment_is_read_as_annotations():
    sawtk.segment("model", "test/slides", "maps")
    for annotations in ("test/annotations", "maps"):
        metrics = sawtk.evaluate("model", slides="test/slides", annotations=annotations)
        assert metrics["area"]["mean_iou"] == 100


def test_map_that_training_used_is_not_replaced(tmp_path):
    sawtk.segment("model", "test/slides", "maps")
    content = (tmp_path / "maps/c.geojson").read_bytes()
    load_splits(["slides", "test/slides"], ["annotations", "maps/c.geojson"])
    with pytest.raises(SawtkError, match="used for training"):
        sawtk.segment("model", "test/slides", "maps", stride=8)
    assert (tmp_path / "maps/c.geojson").read_bytes() == content


@pytest.mark.parametrize("name", ["model/to_annotate", "maps"])
def test_classified_suggestions_label_exactly_their_tiles(tmp_path, name):
    if name == "maps":
        sawtk.segment("model", "test/slides", "maps", label_budget=3)
    paths = list((tmp_path / name).glob("*.to_annotate.geojson" if name == "maps" else "*.geojson"))
    expected = set()
    for path in paths:
        document = json.loads(path.read_text())
        for feature in document["features"]:
            feature["properties"]["classification"] = {"name": "suggested"}
            origin = (0, 0) if path.stem == "b" else (320, 192)
            corner = np.min(feature["geometry"]["coordinates"][0], axis=0) + origin
            expected.add((path.name[0], *corner.tolist()))
        path.write_text(json.dumps(document))
    files = dict(slides=["slides", "test/slides"], annotations=["annotations", *map(str, paths)])
    index = SlideTiles(files, TILE_OPTIONS).build_index()
    label = index.classes.index("suggested")
    labeled = {(slide.source.stem, *box[:2]) for slide in index.slides for box in slide.boxes[slide.labels == label]}
    assert labeled == expected
    assert len(labeled) >= 3


def test_training_and_segment_use_the_same_mask_directory(tmp_path):
    (tmp_path / "slides/masks").mkdir()
    for name, width in (("A_mask.png", 2), ("b.png", 3), ("other.png", 4)):
        mask = np.zeros((40, 56), np.uint8)
        mask[-4:, : 4 * width] = 1
        Image.fromarray(mask).save(tmp_path / "slides/masks" / name)
    options = dict(tissue_masks="slides/masks")
    assert len(load_splits(**options).unlabeled) == 5
    assert [result.tile_count for result in sawtk.segment("model", "slides", "maps", **options)] == [2, 3]


def test_slide_without_a_mask_is_reported_by_training_and_segment(tmp_path):
    (tmp_path / "masks").mkdir()
    Image.new("L", (56, 40), 255).save(tmp_path / "masks/a.png")
    assert "0 tissue masks" in load_splits(tissue_masks="masks").left_out[str(tmp_path / "slides/b.svs")]
    with pytest.raises(SawtkError, match=r"1 of 2 .* 0 tissue masks"):
        sawtk.segment("model", "slides", "maps", tissue_masks="masks")


PROGRAM_WITHOUT_EXTRA = """
import sys
sys.modules.update(openslide=None, shapely=None)
import sawtk
from sawtk.cli.main import main

def run_command(text):
    try:
        main(text.split())
    except SystemExit as exit:
        return exit.code or 0
    return 0

for command in ("", "fit", "segment", "evaluate"):
    assert run_command(command + " --help") == 0
options = " --backbone wrn_28_1.pth --image-size 16 --no-finetune --no-flip"
assert run_command("fit --labeled photos --work-dir photo_model" + options) == 0
assert run_command("segment photo_model photos/pink/0.png --out-dir maps") == 0
assert run_command("segment model slides/b.svs --out-dir maps") == 1
assert run_command("fit --slides photos/pink/0.png --annotations 0.geojson --work-dir out" + options) == 1
"""


def test_only_scanner_formats_and_annotations_need_the_slides_extra(tmp_path):
    for name, color in (("pink", PINK), ("purple", PURPLE)):
        (tmp_path / "photos" / name).mkdir(parents=True)
        for seed in range(4):
            pixels = make_tissue(32, 32, [((0, 0, 32, 32), color)], seed)
            Image.fromarray(pixels).save(tmp_path / f"photos/{name}/{seed}.png")
    shutil.copy("annotations/a.geojson", "0.geojson")
    result = subprocess.run([sys.executable, "-c", PROGRAM_WITHOUT_EXTRA], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    for package in ("OpenSlide", "Shapely"):
        assert f"needs {package}. Run: pip install 'sawtk[slides]'" in result.stderr
