"""Labels and groups across all the sources of a dataset."""

import contextlib
import re
from pathlib import Path

import pytest

from sawtk.datasets.file_entries import FileEntry, FileSources, list_files, separate_splits
from sawtk.errors import SawtkError
from sawtk.inference.review import ReviewItem, write_review_list

REVIEW_HEADER = "path,label,group,suggestion,probability,new_class"


@pytest.fixture(autouse=True)
def working_directory(tmp_path):
    with contextlib.chdir(tmp_path):
        yield


def create_images(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


def create_tree(directories):
    """Create one image in each directory below data/."""
    create_images(*(f"data/{directory}/0.png" for directory in directories.split()))
    return "data"


def create_list(rows, header="path,label", name="list"):
    """Create one image per row. Each of `rows` holds the CSV fields after the path."""
    paths = [f"{name}_images/{index}.png" for index in range(len(rows))]
    create_images(*paths)
    Path(f"{name}.csv").write_text("\n".join([header, *map(",".join, zip(paths, rows, strict=True))]))
    return f"{name}.csv"


def read_splits(labeled, **options):
    return list_files(FileSources(labeled, **options), {}, [])


def read_labels(labeled, **options):
    return [entry.label for entry in read_splits(labeled, **options)["labeled"]]


def read_groups(labeled, split_name="labeled", **options):
    return [entry.group for entry in read_splits(labeled, **options)[split_name]]


@pytest.mark.parametrize("label", ["Cat", "7", "7.0", "+7"])
def test_label_spellings_are_compared_across_sources(label):
    with pytest.raises(SawtkError, match=rf"'{re.escape(label)}' \(.*list.csv, line 2\) differ only in spelling"):
        read_labels([create_tree("cat 007"), create_list([label])])


@pytest.mark.parametrize("label", ["unsure", "cat;dog", "fox", "blurry image"])
def test_unknown_label_in_a_review_list_is_rejected(label):
    with pytest.raises(SawtkError, match=f"line 2: the label '{label}' is not one of the classes"):
        read_labels([create_tree("cat dog"), create_list([label], REVIEW_HEADER)])


def test_new_class_column_declares_a_class():
    review_list = create_list(["fox", "fox,,cat,0.5,yes"], REVIEW_HEADER)
    assert read_labels([create_tree("cat"), review_list]) == ["cat", "fox", "fox"]


@pytest.mark.parametrize(
    "label", ["unsure", "cat?", "cat;dog", '"cat, dog"', "cat/dog", "no_label", "no label yet", "to_be_labeled"]
)
def test_comment_in_the_label_column_is_rejected(label):
    with pytest.raises(SawtkError, match=r"line 4: .* looks like a note"):
        read_labels(create_list(["cat", "dog", label]))


@pytest.mark.parametrize("label", ["-1", "-1.0", "-100", "NA", "n.a.", "nan", "#N/A", "NULL", "?", "Unlabeled"])
def test_missing_label_moves_the_image_to_the_pool(label):
    splits = read_splits(create_list(["1", "2", label]))
    assert [Path(entry.path).name for entry in splits["unlabeled"]] == ["2.png"]


@pytest.mark.parametrize(
    "labels", ["-1 1", "-1 +1", "-2 -1 0 1", "none Na unknown", "+ -", "1 2 1/2", "unlabeled_bottle ok"]
)
def test_labels_that_resemble_missing_markers_are_classes(labels):
    assert read_labels(create_list(labels.split())) == labels.split()


def test_minus_one_with_zero_and_one_is_rejected():
    with pytest.raises(SawtkError, match="-1 could be a class"):
        read_labels(create_list(["-1", "0", "1"]))


@pytest.mark.parametrize(("labels", "expected"), [("-1 0 1", ["0", "1"]), ("-1 1", ["-1", "1"])])
def test_minus_one_in_a_text_list_is_missing_unless_labels_are_signed(labels, expected):
    create_images("0.png", "1.png", "2.png")
    Path("a.txt").write_text("".join(f"{index}.png {label}\n" for index, label in enumerate(labels.split())))
    assert read_labels("a.txt") == expected


def test_class_directory_overrides_a_missing_marker():
    assert read_labels([create_tree("EU NA"), create_list(["NA"])]) == ["EU", "NA", "NA"]


def test_extra_classes_override_every_check():
    names = [".NET", "no_label", "-1", "NA", "fox"]
    sources = [create_tree(".NET no_label"), create_list(names[2:], REVIEW_HEADER)]
    assert read_labels(sources, extra_classes=names) == names


@pytest.mark.parametrize("name", ["unlabeled", "unlabeled_images", "UnlabelledData"])
def test_unlabeled_class_directory_is_the_pool(name):
    assert read_labels(create_tree(f"cat dog {name}")) == ["cat", "dog"]


def test_no_label_directory_is_rejected():
    with pytest.raises(SawtkError, match=r"'no_label' .* --unlabeled"):
        read_labels(create_tree("cat dog no_label"))


@pytest.mark.parametrize(("split_name", "source"), [("unlabeled", "data/rest"), ("val", "data/rest")])
def test_source_inside_the_labeled_directory_is_not_a_class(split_name, source):
    assert read_labels(create_tree("cat dog rest/cat"), **{split_name: source}) == ["cat", "dog"]


def test_pool_that_contains_the_labeled_directory_removes_no_labels():
    assert read_labels(create_tree("cat dog"), unlabeled=[".", "data"]) == ["cat", "dog"]


@pytest.mark.parametrize(
    "directories",
    [
        "training_set/cat training_set/dog test_set/cat test_set/dog",
        "lernen/cat lernen/dog pruefen/cat pruefen/dog rest",
        "a/a/0 a/a/1 b/b/0 b/b/1",
        "a/class_1 a/class_2 b/class_1 b/class_2",
        "seg_train/sku_1 seg_train/sku_2 seg_test",
        "train/cat train/dog submission",
        "labeled/cat labeled/dog pool",
        "TrainImages/cat TrainImages/dog TestImages",
        "part1/0_normal part1/1_tumor part2/0_normal part2/1_tumor",
        "fold1/001.Albatross fold1/002.Auklet fold2/001.Albatross fold2/002.Auklet",
        "a/COVID-19 a/Normal b/COVID-19 b/Normal",
    ],
)
def test_split_directories_are_rejected(directories):
    with pytest.raises(SawtkError, match="look like splits"):
        read_labels(create_tree(directories))


def test_validation_row_without_a_label_is_reported():
    excluded_files = {}
    list_files(FileSources(create_tree("cat"), val=create_list(["cat", ""])), excluded_files, [])
    assert list(excluded_files) == [str(Path("list_images/1.png").absolute())]


@pytest.mark.parametrize(
    ("directories", "group_by", "expected"),
    [
        ("cat/plant_1 cat/plant_2 dog/Plant_01 dog/plant_2", "auto", ["Plant_01", "plant_2"] * 2),
        ("cat/images/ann cat/images/bob dog/images/eve", "auto", ["ann", "bob", "eve"]),
        ("cat/test/p1 cat/train/p1 cat/train/p2 dog/train/p3/rgb", "auto", ["p1", "p1", "p2", "p3"]),
        ("cat/images dog/images", "auto", [None] * 2),
        ("cat/test cat/train dog/test dog/train", "auto", [None] * 4),
        ("defect/dent defect/scratch ok", "auto", [None] * 3),
        ("bus car train", "auto", [None] * 3),
        ("cat/p1 cat/p2 dog/p3", "none", [None] * 3),
        ("cat/day cat/night dog/day dog/night", 1, ["day", "night"] * 2),
        ("cat/2020/p1 cat/2021/p1 dog/2020/p2", "2", ["p1", "p1", "p2"]),
        ("cat/x_p1 dog/y_p1", r"_(p\d)/", ["p1", "p1"]),
    ],
)
def test_groups_are_inferred_from_subdirectories(directories, group_by, expected):
    assert read_groups(create_tree(directories), group_by=group_by) == expected


def test_groups_from_a_file_name_pattern_include_the_pool():
    create_images("data/cat/s1_a.png", "pool/s01_b.png", "pool/other.png")
    assert read_groups("data", "unlabeled", unlabeled="pool", group_by=r"^(s\d+)_") == [None, "s01"]


@pytest.mark.parametrize(
    "options", [{"group_by": "^s"}, {"group_by": "("}, {"group_by": 1}, {"group_column": "patient"}]
)
def test_group_option_that_matches_nothing_is_rejected(options):
    with pytest.raises(SawtkError, match=f"{next(iter(options))} is"):
        read_groups(create_tree("cat dog"), **options)


@pytest.mark.parametrize(
    ("columns", "rows", "options", "expected"),
    [
        ("group", "a,007 a,7.0 a,lot7 a,Lot_7 a,1_11 a,11_1", {}, ["007", "007", "Lot_7", "Lot_7", "1_11", "11_1"]),
        ("group", "a,NA a,-1 a,p", {}, [None, None, "p"]),
        ("Patient ID", "a,p a,q", {}, ["p", "q"]),
        ("wafer,lot", "a,1,x a,2,x a,3,y a,3,", {}, ["x", "x", "y", "y"]),
        ("camera,patient", "a,1,p a,1,q a,2,p", {}, ["p", "q", "p"]),
        ("lot", "a,x b,x", {}, [None, None]),
        ("subject", "a,a b,b", {}, [None, None]),
        ("slide", "a,p a,q", {"group_by": "none"}, [None, None]),
        ("group,farm", "a,1,p a,1,q", {"group_column": "farm"}, ["p", "q"]),
    ],
)
def test_groups_are_inferred_from_columns(columns, rows, options, expected):
    assert read_groups(create_list(rows.split(), f"path,label,{columns}"), **options) == expected


@pytest.mark.parametrize("classes", ["camera,cup", "group,portrait", "camera,plate", "patient,slide"])
def test_class_columns_of_predictions_are_not_groups(classes):
    rows = ["a,1.0,1.0,0.0", "a,0.999999,0.999999,1e-06", "b,0.6,0.4,0.6"]
    assert read_groups(create_list(rows, f"path,label,confidence,{classes}")) == [None] * 3


def test_group_column_that_is_added_to_predictions_is_used():
    rows = ["a,0.9,0.9,0.1,1", "b,0.6,0.4,0.6,2"]
    assert read_groups(create_list(rows, "path,label,confidence,group,portrait,group")) == ["1", "2"]


def test_inferred_column_of_the_pool_applies_with_class_directories():
    pool = create_list(["p", "q"], "path,patient_id")
    assert read_groups(create_tree("cat dog"), "unlabeled", unlabeled=pool) == ["p", "q"]


@pytest.mark.parametrize(
    ("val_columns", "val_rows"), [("wafer", ["a,w1", "a,w2"]), ("lot,wafer", ["a,x,w1", "a,x,w2"])]
)
def test_lists_that_infer_different_group_columns_are_rejected(val_columns, val_rows):
    labeled = create_list(["a,x,w1", "a,x,w2", "a,y,w3"], "path,label,lot,wafer")
    val = create_list(val_rows, f"path,label,{val_columns}", "val")
    with pytest.raises(SawtkError, match=r"would not match.*--group-column"):
        read_splits(labeled, val=val)


def test_crossed_group_columns_are_rejected():
    with pytest.raises(SawtkError, match="--group-column"):
        read_groups(create_list(["a,1,x", "a,1,y", "a,2,x"], "path,label,lot,camera"))


@pytest.mark.parametrize(
    "sources",
    [{"labeled": ["data", "a.csv"]}, {"labeled": ["a.csv", "data"]}, {"labeled": "data", "unlabeled": "a.csv"}],
)
def test_listed_groups_apply_in_any_order_and_override_subdirectories(sources):
    create_tree("cat/d1 cat/d2")
    Path("a.csv").write_text("path,label,group\ndata/cat/d1/0.png,cat,p\ndata/cat/d2/0.png,cat,q")
    assert read_groups(**sources)[:2] == ["p", "q"]


def test_pool_subdirectories_match_listed_groups():
    create_images("pool/2020/P01/a.png", "pool/2020/other/a.png")
    source = create_list(["a,P01", "a,P02"], "path,label,patient")
    assert read_groups(source, "unlabeled", unlabeled="pool") == ["P01", None]


def test_only_subdirectory_of_a_validation_class_matches_the_pool():
    create_images("val/cat/p9/a.png", "pool/p9/b.png", "pool/p8/b.png")
    assert read_groups(create_tree("cat/p1 cat/p2"), "val", val="val", unlabeled="pool") == ["p9"]


def test_groups_are_preserved_through_a_suggestions_file():
    create_images("pool/p9/a.png", "pool/p9/b.png", "pool/p1/a.png")
    pool = read_splits(create_tree("cat/p1 cat/p2"), unlabeled="pool")["unlabeled"]
    path = write_review_list(
        Path("out"), "to_label", [ReviewItem(None, entry.path, entry.group, "cat", 0.5) for entry in pool]
    )
    path.write_text(path.read_text().replace('.png",""', '.png","cat"'))
    assert read_groups(["data", str(path)]) == ["p1", "p2", "p1", "p9", "p9"]


def create_entries(label, text):
    """Each token of `text` is a digest character, followed by an optional group."""
    return [FileEntry(f"{label}{i}", label, token[1:] or None, digest=token[0]) for i, token in enumerate(text.split())]


@pytest.mark.parametrize(
    ("labeled", "unlabeled", "expected"),
    [
        ("1 2 1p 2p", "", ["p", "p"]),
        ("1 2", "1p 2p", ["p", "p"]),
        ("1p 1q 2q", "", ["p", "p"]),
        ("0p 0q 0r 1q 2r", "", ["p", "q", "r"]),
    ],
)
def test_separate_splits_propagates_groups_between_identical_images(labeled, unlabeled, expected):
    labeled_entries, _, _ = separate_splits(create_entries("a", labeled), create_entries(None, unlabeled), [], {})
    assert [entry.group for entry in labeled_entries] == expected


def test_separate_splits_removes_validation_images_related_through_a_copy():
    _, _, val = separate_splits(create_entries("a", "1"), [], create_entries("a", "1p 2p 3q"), {})
    assert [entry.digest for entry in val] == ["3"]
