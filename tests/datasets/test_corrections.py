"""Rows with a previous_label, read by `ImageFiles`."""

import contextlib
import itertools
import shutil
from pathlib import Path

import pytest
from PIL import Image

from sawtk.datasets.image_files import ImageFiles
from sawtk.errors import SawtkError
from sawtk.inference.review import ReviewItem, write_review_list

IMAGE = "data/a/0.png"


@pytest.fixture(autouse=True)
def working_directory(tmp_path):
    with contextlib.chdir(tmp_path):
        create_images(IMAGE, "data/a/1.png", "data/b/2.png", "data/c/3.png", "val/a/4.png", "val/b/5.png")
        shutil.copy(IMAGE, "copy.png")
        yield


def create_images(*paths):
    """Create images whose gray level is the number in their name."""
    for path in map(Path, paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), (int(path.stem),) * 3).save(path)


def write_corrections(edits, path=IMAGE):
    """Write one review list for each "previous>label" in `edits`, and return their names."""
    names = []
    for edit in edits.split():
        previous_label, label = edit.split(">")
        names.append(f"round_{len(list(Path().glob('*.csv')))}.csv")
        Path(names[-1]).write_text(
            f"path,label,previous_label,suggestion,probability\n{path},{label},{previous_label},a,0.5\n"
        )
    return names


def load_splits(labeled, **sources):
    return ImageFiles({"labeled": list(labeled), **sources}, image_size=8, cache_dir="cache").load()


def get_labels(splits, split_name="labeled"):
    split = getattr(splits, split_name)
    return {
        Path(splits.names[row]).stem: splits.classes[label] for row, label in zip(split.rows, split.labels, strict=True)
    }


@pytest.mark.parametrize(
    ("edits", "expected"),
    [
        ("a>b", "b"),
        ("a>b a>b", "b"),
        ("a>b a>a", "b"),
        ("a>b b>c", "c"),
        ("a>b b>a a>c", "c"),
        ("a>b b>", None),
        ("a>NA", None),
        ("a> >c", "c"),
        ("b>a", "a"),
        ("b>b", "a"),
    ],
)
def test_corrections_apply_in_any_order(edits, expected):
    orders = itertools.permutations(["data", *write_corrections(edits)])
    assert {get_labels(load_splits(sources)).get("0") for sources in orders} == {expected}


@pytest.mark.parametrize(
    ("edits", "expected"),
    [("a>b b>a", "a"), ("a>b b>a a>b", "b"), ("a>b b>c c>a", "a"), ("b>c c>b a>c", "b"), ("a> >a", "a")],
)
def test_later_source_wins_in_a_cycle(edits, expected):
    assert get_labels(load_splits(["data", *write_corrections(edits)]))["0"] == expected


def test_chain_applies_within_one_list():
    Path("all.csv").write_text(f"path,label,previous_label\n{IMAGE},c,b\n{IMAGE},a,\n{IMAGE},b,a\n")
    assert get_labels(load_splits(["data", "all.csv"]))["0"] == "c"


@pytest.mark.parametrize("path", [IMAGE, "copy.png"])
@pytest.mark.parametrize("edits", ["a>b a>c", "a>b a>", "b>c", ">b"])
def test_other_conflicts_are_rejected_with_the_remedy(edits, path):
    with pytest.raises(SawtkError, match="previous_label"):
        load_splits(["data", *write_corrections(edits, path)])


@pytest.mark.parametrize(("edit", "expected"), [("a>b", "b"), ("a>", None), ("b>b", "a")])
def test_correction_of_a_copy_applies_to_the_original(edit, expected):
    labels = get_labels(load_splits([*write_corrections(edit, "copy.png"), "data"]))
    assert (labels.get("0"), labels.get("copy")) == (expected, None)


def test_correction_applies_to_a_labeled_copy():
    shutil.copy(IMAGE, "data/a/copy.png")
    assert get_labels(load_splits(["data", *write_corrections("a>b")])) == {"0": "b", "1": "a", "2": "b", "3": "c"}


def test_chain_continues_through_a_copy():
    sources = ["data", *write_corrections("b>c"), *write_corrections("a>b", "copy.png")]
    assert get_labels(load_splits(sources))["0"] == "c"


@pytest.mark.parametrize("path", ["val/a/4.png", "val_copy.png"])
def test_corrected_validation_image_stays_in_validation(path):
    shutil.copy("val/a/4.png", "val_copy.png")
    splits = load_splits(["data", *write_corrections("a>c", path)], val="val")
    assert get_labels(splits, "val") == {"4": "c", "5": "b"}


def test_emptied_label_moves_the_image_to_the_pool():
    splits = load_splits(["data", *write_corrections("a>")])
    assert [splits.names[row] for row in splits.unlabeled.rows] == [str(Path(IMAGE).absolute())]


def test_class_without_images_disappears():
    assert load_splits(["data", *write_corrections("c>a", "data/c/3.png")]).classes == ("a", "b")


def test_validation_class_without_labeled_images_is_rejected():
    with pytest.raises(SawtkError, match="'b', which no labeled image has"):
        load_splits(["data", *write_corrections("b>a", "data/b/2.png")], val="val")


def test_note_counts_the_images_whose_label_changed():
    sources = ["data", *write_corrections("a>b b>c"), *write_corrections("a>b b>a", "data/a/1.png")]
    sources += write_corrections("c>", "data/c/3.png")
    assert load_splits(sources, unlabeled="data").notes == ["Rows with a previous_label corrected 2 label(s)."]


def test_correction_preserves_the_groups_inferred_from_a_list():
    paths = ["tree/a/p1/1.png", "tree/a/p2/2.png", "tree/b/p1/3.png", "tree/b/p2/4.png"]
    create_images(*paths)
    Path("tree.csv").write_text("path,label\n" + "".join(f"{path},{path.split('/')[1]}\n" for path in paths))
    assert load_splits(["tree.csv", *write_corrections("a>b", paths[0])]).groups == ["p1", "p2", "p1", "p2"]


@pytest.mark.parametrize("group_by", ["auto", "none", r"(\d)"])
def test_unedited_list_changes_nothing(group_by):
    labels = {"val/a/4.png": "a", "data/b/2.png": "b", "data/a/deleted.png": "a"}
    items = [ReviewItem(None, str(Path(path).absolute()), "g", "c", 0.9, label, 0.9) for path, label in labels.items()]
    issues = str(write_review_list(Path("out"), "label_issues", items))
    expected, actual = (load_splits(paths, val="val", group_by=group_by) for paths in (["data"], [issues, "data"]))
    for name in ("digest", "names", "groups", "notes"):
        assert getattr(actual, name) == getattr(expected, name)
    assert (get_labels(actual), get_labels(actual, "val")) == (get_labels(expected), get_labels(expected, "val"))


def test_row_labels_an_image_that_no_other_source_labels():
    assert get_labels(load_splits([*write_corrections("a>a"), *write_corrections("a>b", "data/a/1.png")])) == {
        "0": "a",
        "1": "b",
    }
