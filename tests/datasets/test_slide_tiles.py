import itertools
import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from toy.annotated_slides import REGIONS, TILE_SIZE, write_annotations, write_slide
from toy.slides import PINK, PURPLE, corrupt_tile, write_offset_slide

from sawtk.datasets import slide_tiles_digest, slide_tiles_store
from sawtk.datasets.folds import hold_out_images
from sawtk.datasets.slide_tiles import SlideTiles
from sawtk.datasets.slide_tiles_blocks import GAP, assign_blocks
from sawtk.datasets.slide_tiles_sampling import find_tile_limit
from sawtk.errors import SawtkError


def load_splits(directory, files=None, tiles=None, **options):
    files = dict(slides=str(directory / "slides"), annotations=str(directory / "annotations")) | (files or {})
    tiles = dict(tile_size=TILE_SIZE, min_tissue_fraction=0.5) | (tiles or {})
    return SlideTiles(files, tiles, cache_dir=str(directory / "cache"), **options).load()


def get_stems(splits, split):
    return {splits.tiles.slides[index].source.stem for index in splits.tiles.slide_indices[split.rows]}


def get_keys(splits, split):
    return {splits.keys[row] for row in split.rows}


def write_patient_list(directory, **patients):
    rows = [f"slides/{stem}.tiff,{patient}" for stem, patient in patients.items()]
    (directory / "slides.csv").write_text("\n".join(["path,patient", *rows]))
    return str(directory / "slides.csv")


@pytest.fixture
def directory(tmp_path):
    """The annotated slides a and b, and the unannotated slide c."""
    for stem in "abc":
        write_slide(tmp_path, stem, REGIONS if stem != "c" else None)
    return tmp_path


def test_annotated_tiles_are_labeled_and_other_tissue_is_the_pool(directory):
    splits = load_splits(directory)
    assert splits.tiles.count_tiles(splits.classes) == [
        *(
            [stem, None, *cells]
            for stem in "ab"
            for cells in (["unlabeled", None, 72, 72], ["labeled", "stroma", 12, 12], ["labeled", "tumor", 12, 12])
        ),
        ["c", None, "unlabeled", None, 96, 96],
    ]


def test_labeled_tiles_show_their_class_on_a_slide_with_a_bounds_offset(directory):
    write_slide(directory, "d", write_image=write_offset_slide, suffix=".scn")
    splits = load_splits(directory, image_size=16)
    labeled = splits.labeled[::-1]
    assert get_stems(splits, labeled) == {"a", "b", "d"}
    assert np.abs(splits.images[labeled.rows].mean((1, 2)) - np.array([PINK, PURPLE])[labeled.labels]).max() < 3


def test_annotation_overrides_the_tissue_mask(directory):
    write_annotations(directory / "annotations/c.geojson", [("fat", (0, 0, 448, 32))])
    splits = load_splits(directory, files=dict(val_slides=str(directory / "slides/a.tiff")))
    assert dict(zip(splits.classes, splits.counts, strict=True))["fat"] == 14


def test_ignored_region_leaves_the_pool(directory):
    write_annotations(directory / "annotations/c.geojson", [("Ignore*", (0, 0, 448, 320))])
    splits = load_splits(directory)
    assert get_stems(splits, splits.unlabeled) == {"a", "b"}


def test_keys_survive_moving_slides_and_extending_annotations(directory):
    before = load_splits(directory)
    (directory / "slides").rename(directory / "moved")
    (directory / "moved/c.tiff").rename(directory / "moved/0.tiff")
    write_annotations(directory / "annotations/a.geojson", [*REGIONS, ("tumor", (288, 192, 64, 64))])
    after = load_splits(directory, files=dict(slides=str(directory / "moved")))
    assert len(after.labeled) == len(before.labeled) + 4
    assert set(after.keys) == set(before.keys)


@pytest.mark.parametrize("options", [dict(image_size=16), dict(tiles=dict(bands=[3, 2, 1]))])
def test_keys_change_with_the_reading_options(directory, options):
    assert not set(load_splits(directory).keys) & set(load_splits(directory, **options).keys)


def test_second_load_reads_no_tile(directory, monkeypatch):
    expected_digest = load_splits(directory).digest
    monkeypatch.delattr(slide_tiles_store, "open_slide")
    assert load_splits(directory).digest == expected_digest


def test_limits_give_nested_seeded_samples(directory):
    small, large, reseeded = (
        load_splits(directory, max_labeled_tiles=limit, max_unlabeled_tiles=2 * limit, seed=seed)
        for limit, seed in ((3, 0), (6, 0), (3, 1))
    )
    assert (small.counts, len(small.unlabeled)) == ([6, 6], 18)
    assert set(reseeded.keys) != set(small.keys) < set(large.keys)
    assert "12 of the 48 labeled tiles: at most 3 per class and slide" in small.notes[0]


def test_held_out_patient_leaves_the_pool(directory):
    splits = load_splits(directory, files=dict(slides=write_patient_list(directory, a="p1", b="p2", c="p1")))
    fold = hold_out_images(splits, splits.tiles.slide_indices[splits.labeled.rows] == 0)
    assert get_stems(fold, fold.labeled + fold.unlabeled) == {"b"}


def test_validation_patient_is_not_trained_on(directory):
    files = dict(slides=write_patient_list(directory, a="p1", b="p2", c="p1"))
    splits = load_splits(directory, files=files | dict(val_slides=str(directory / "slides/a.tiff")))
    assert (get_stems(splits, splits.val), get_stems(splits, splits.labeled + splits.unlabeled)) == ({"a"}, {"b"})


def test_patient_with_annotations_on_both_sides_is_rejected(directory):
    files = dict(slides=write_patient_list(directory, a="p1", b="p1", c="p2"))
    with pytest.raises(SawtkError, match="The patient 'p1' has the annotated training slide"):
        load_splits(directory, files=files | dict(val_slides=str(directory / "slides/a.tiff")))


def test_resolution_for_one_slide_overrides_the_list_which_overrides_that_for_all(directory):
    (directory / "slides.csv").write_text("path,source_mpp\nslides/a.tiff,0.5\nslides/b.tiff,0.25\nslides/c.tiff,\n")
    splits = load_splits(directory, dict(slides=str(directory / "slides.csv")), dict(source_mpp={"a": 0.4, "*": 0.125}))
    assert [slide.grid.box_size[0] for slide in splits.tiles.slides] == [40, 64, 128]


def test_resolution_for_an_unknown_slide_is_rejected(directory):
    with pytest.raises(SawtkError, match="Unknown slide in --source-mpp 'z'"):
        load_splits(directory, tiles=dict(source_mpp={"z": 0.25}))


def test_copy_of_a_slide_is_rejected(directory):
    shutil.copy(directory / "slides/a.tiff", directory / "slides/d.tiff")
    with pytest.raises(SawtkError, match=r"d\.tiff is a copy of .*a\.tiff"):
        load_splits(directory)


def test_single_slide_has_blocks_a_tile_apart_although_the_last_tiles_overlap(tmp_path):
    write_slide(tmp_path, "a", [("stroma", (0, 0, 224, 320)), ("tumor", (224, 0, 224, 320))])
    splits = load_splits(tmp_path, tiles=dict(tile_size=31))
    origins, groups = splits.tiles.boxes[:, :2], np.array(splits.groups)
    distances = np.abs(origins[:, None] - origins).max(2)
    assert distances[groups[:, None] != groups].min() >= 2 * 31
    assert all(len(set(groups[splits.tiles.labels == label])) >= 3 for label in range(2))


def test_class_on_one_slide_splits_only_that_slide(directory):
    write_annotations(directory / "annotations/b.geojson", REGIONS[:1])
    splits = load_splits(directory)
    assert splits.tiles.classes_in_blocks == ["tumor"]
    assert {group for group in splits.groups if not group.endswith(" of a")} == {"b", "c"}


@settings(max_examples=40)
@given(st.lists(st.integers(-1, 2), min_size=1, max_size=80), st.integers(1, 10))
def test_blocks_never_touch_and_keep_two_thirds_of_each_class(label_list, column_count):
    labels = np.array([0, *label_list])
    grid_indices = np.column_stack(np.divmod(np.arange(len(labels)), column_count))
    blocks = assign_blocks(grid_indices, labels, np.unique(labels[labels >= 0]))
    for first, second in itertools.combinations(np.flatnonzero(blocks != GAP), 2):
        assert blocks[first] == blocks[second] or np.abs(grid_indices[first] - grid_indices[second]).max() > 1
    for label in range(3):
        assert 3 * (blocks[labels == label] == GAP).sum() <= (labels == label).sum()


@pytest.mark.parametrize(("total", "expected_limit"), [(1000, 100), (62, 30), (3, 5)])
def test_tile_limit_gives_unused_tiles_to_larger_slides(total, expected_limit):
    assert find_tile_limit([100, 2, 50], total, minimum=5) == expected_limit


def test_tile_that_becomes_corrupt_is_left_out(directory):
    load_splits(directory)
    corrupt_tile(directory / "slides/a.tiff", 70, 70)
    splits = load_splits(directory, tiles=dict(tissue="off"))
    assert f"{directory}/slides/a.tiff (x=64, y=64)" in splits.tiles.errors
    assert len(splits.images[:]) == 3 * 140 - len(splits.tiles.errors) == 3 * 140 - 4


def test_region_smaller_than_a_tile_is_reported(directory):
    write_annotations(directory / "annotations/c.geojson", [("tumor", (300, 200, 10, 10))])
    regions = [slide.regions_without_tiles for slide in load_splits(directory).tiles.slides]
    assert [[name for name, _ in items] for items in regions] == [[], [], ["tumor"]]


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (REGIONS[:1], "expected at least two"),
        ([REGIONS[0], ("tumor", (300, 200, 10, 10))], "No training tile has the class 'tumor'"),
        ([REGIONS[0], ("tumor", (900, 0, 64, 64))], "is outside the slide"),
    ],
)
def test_unusable_annotations_are_rejected(tmp_path, regions, message):
    write_slide(tmp_path, "a", regions)
    with pytest.raises(SawtkError, match=message):
        load_splits(tmp_path)


def test_photos_are_tiled_in_pixels_with_one_open_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(slide_tiles_store, "MAX_OPEN_PIXELS", 1)
    for stem in "ab":
        write_slide(tmp_path, stem, write_image=lambda path, pixels: Image.fromarray(pixels).save(path), suffix=".png")
    splits = load_splits(tmp_path)
    assert splits.tiles.options.target_mpp is None
    assert splits.images[splits.labeled.rows].shape == (48, TILE_SIZE, TILE_SIZE, 3)


@pytest.mark.parametrize("index", [0, -1])
def test_digest_of_a_large_file_covers_both_ends(tmp_path, monkeypatch, index):
    for name, value in dict(MAX_FULLY_HASHED_BYTES=100, SAMPLE_COUNT=4, SAMPLE_BYTES=10).items():
        monkeypatch.setattr(slide_tiles_digest, name, value)
    content = bytearray(1000)
    (tmp_path / "a.svs").write_bytes(content)
    content[index] = 1
    (tmp_path / "b.svs").write_bytes(content)
    assert len(set(map(slide_tiles_digest.compute_slide_digest, tmp_path.iterdir()))) == 2
