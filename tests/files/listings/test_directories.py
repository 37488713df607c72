import pytest
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.listings.listing import read_labeled_listing, read_unlabeled_listing


def test_images_are_found_recursively_in_name_order(create_files, get_entries, tmp_path):
    create_files("dog/b.TIFF", "dog/a/x.webp", "cat/z.heic")
    expected = [("cat/z.heic", "cat"), ("dog/a/x.webp", "dog"), ("dog/b.TIFF", "dog")]
    assert get_entries(read_labeled_listing(tmp_path)) == expected


@pytest.mark.parametrize("read_source", [read_labeled_listing, read_unlabeled_listing])
def test_system_hidden_and_non_image_files_are_skipped(create_files, tmp_path, read_source):
    create_files("cat/z.jpg", "cat/._z.jpg", "cat/Thumbs.db", ".DS_Store", "__MACOSX/cat/z.jpg", ".git/a.png")
    create_files("cat/.thumbs/a.png", "README", "cat/notes.txt")
    assert read_source(tmp_path).paths == [str(tmp_path / "cat/z.jpg")]


@pytest.mark.parametrize("name", ["no_suffix", "b.jpg_large", "shot 10.15.03"])
def test_image_without_known_suffix_is_identified_by_header(get_entries, tmp_path, name):
    (tmp_path / "cat").mkdir()
    Image.new("L", (2, 2)).save(tmp_path / "cat" / name, "PNG")
    assert get_entries(read_labeled_listing(tmp_path)) == [(f"cat/{name}", "cat")]


def test_directory_with_leading_decimal_point_is_not_hidden(create_files, tmp_path):
    create_files(".22 LR/a.png", "9mm/b.png")
    assert read_labeled_listing(tmp_path).labels == [".22 LR", "9mm"]


def test_directory_links_are_followed_once_and_without_loops(create_files, get_entries, tmp_path):
    create_files("data/cat/a.png", "data/dog/b.png", "external/c.png")
    for name, target in dict(link_1="../../external", link_2="../../external", parent="..", root="../..").items():
        (tmp_path / "data/cat" / name).symlink_to(target)
    expected = [("data/cat/a.png", "cat"), ("data/cat/link_1/c.png", "cat"), ("data/dog/b.png", "dog")]
    assert get_entries(read_labeled_listing(tmp_path / "data")) == expected


def test_link_to_image_of_different_class_is_rejected(create_files, tmp_path):
    create_files("cat/a.png", "dog/b.png")
    (tmp_path / "dog/link.png").symlink_to("../cat/a.png")
    with pytest.raises(SawtkError, match=r"label 'cat' .*a\.png.* label 'dog'"):
        read_labeled_listing(tmp_path)


def test_broken_link_to_class_directory_is_rejected(tmp_path):
    (tmp_path / "cat").symlink_to("unmounted")
    with pytest.raises(SawtkError, match="cat is a link"):
        read_labeled_listing(tmp_path)


def test_skipped_paths_are_reported_except_system_files(create_files, tmp_path):
    create_files("cat/a.png", "cat/notes.txt", "cat/b.xyz", ".NET/a.png", "dog/Thumbs.db", ".git/a", "cat/._a.png")
    (tmp_path / "cat/link.png").symlink_to("a.png")
    expected = {".NET", "cat/notes.txt", "cat/b.xyz", "cat/link.png", "dog"}
    assert set(read_labeled_listing(tmp_path).skip_reasons) == {str(tmp_path / name) for name in expected}
