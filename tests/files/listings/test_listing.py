import pytest

from sawtk.errors import SawtkError
from sawtk.files.listings.listing import read_labeled_listing, read_unlabeled_listing


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["cat/a.png", "b.png"], r"b\.png is not in a class directory"),
        (["train/cat/a.png", "val/cat/b.png"], "look like splits"),
        (["cat/notes.txt"], "contains no images"),
    ],
)
def test_read_labeled_rejects_invalid_directory(create_files, tmp_path, names, message):
    create_files(*names)
    with pytest.raises(SawtkError, match=message):
        read_labeled_listing(tmp_path)


def test_read_labeled_composes_accents_in_labels(write_list):
    source = write_list("path,label\nimg/a.png,cafe\u0301\nimg/b c.JPG,caf\u00e9\n")
    assert read_labeled_listing(source).labels == ["caf\u00e9"] * 2


@pytest.mark.parametrize("read_source", [read_labeled_listing, read_unlabeled_listing])
def test_group_column_is_read(write_list, read_source):
    source = write_list("group,path,label\ns1,img/a.png,cat\n,img/b c.JPG,cat\n")
    assert read_source(source).groups == ["s1", None]


def test_read_unlabeled_ignores_label_column(get_entries, write_list):
    assert get_entries(read_unlabeled_listing(write_list("path,label\nimg/a.png,cat"))) == [("img/a.png", None)]


@pytest.mark.parametrize("source", [".", "cat/a.png"])
def test_read_unlabeled_accepts_directory_or_single_image(create_files, get_entries, tmp_path, source):
    create_files("cat/a.png")
    assert get_entries(read_unlabeled_listing(tmp_path / source)) == [("cat/a.png", None)]


def test_read_unlabeled_includes_missing_file(get_entries, write_list):
    listing = read_unlabeled_listing(write_list("img/missing.png\nimg/b c.JPG\n"))
    assert get_entries(listing) == [("img/missing.png", None), ("img/b c.JPG", None)]


def test_read_unlabeled_distinguishes_footer_from_missing_files(get_entries, write_list):
    listing = read_unlabeled_listing(write_list("path,label\nmissing\nimg/a.png\nimg/missing.png\nTotal,3\n"))
    assert get_entries(listing) == [("missing", None), ("img/a.png", None), ("img/missing.png", None)]


def test_read_unlabeled_rejects_list_without_existing_file(write_list):
    with pytest.raises(SawtkError, match="line 2: there is no file"):
        read_unlabeled_listing(write_list("path\nmissing.png\n"))


def test_read_unlabeled_rejects_missing_source(tmp_path):
    with pytest.raises(SawtkError, match="There is no file or directory"):
        read_unlabeled_listing(tmp_path / "missing")
