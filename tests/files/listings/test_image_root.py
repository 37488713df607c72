import pytest

from sawtk.errors import SawtkError
from sawtk.files.listings.listing import read_labeled_listing
from sawtk.files.listings.read_options import ReadOptions


@pytest.mark.parametrize(
    ("list_name", "text", "image_path", "distractor_paths"),
    [
        ("train.csv", "filename,label\n1.png,cat", "train/1.png", ["test/2.png"]),
        ("train.csv", "id,label\n1,cat", "train_images/1.jpg", ["test_images/1.jpg"]),
        ("labels.csv", "image_id,target\n7,cat", "train/train/007.jpg", ["7.json"]),
        ("labels.csv", "image,label\n1.2.840,cat", "1.2.840.png", ["copy/1.2.840.png"]),
        ("meta/train.txt", "a/1.png cat", "train/a/1.png", ["val/a/1.png"]),
        ("lists/all.txt", "photos/1 cat", "photos/1.png", []),
    ],
)
def test_image_root_is_found_near_list(
    create_files, get_entries, tmp_path, list_name, text, image_path, distractor_paths
):
    create_files(list_name, image_path, *distractor_paths)
    (tmp_path / list_name).write_text(text)
    assert get_entries(read_labeled_listing(tmp_path / list_name)) == [(image_path, "cat")]


@pytest.mark.parametrize(
    ("image_paths", "message"),
    [(["data/a/1.png", "data/b/1.png"], "--image-root"), (["unrelated_dataset/1.png"], "there is no file")],
)
def test_ambiguous_or_unrelated_image_root_is_rejected(create_files, tmp_path, image_paths, message):
    create_files("data/list.csv", *image_paths)
    (tmp_path / "data/list.csv").write_text("path,label\n1,cat")
    with pytest.raises(SawtkError, match=message):
        read_labeled_listing(tmp_path / "data/list.csv")


def test_image_root_option_has_precedence_over_list_directory(create_files, write_list, tmp_path):
    create_files("a.png")
    listing = read_labeled_listing(write_list("path,label\na.png,dog"), ReadOptions(image_root=str(tmp_path / "img")))
    assert listing.paths == [str(tmp_path / "img/a.png")]
