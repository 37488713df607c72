from sawtk.files.listings.listing import list_image_paths, read_labeled_listing
from sawtk.files.listings.read_options import ReadOptions


def test_column_options_have_precedence_over_standard_names(get_entries, write_list):
    source = write_list("path,photo,label,breed\nx,img/a.png,dog,pug")
    listing = read_labeled_listing(source, ReadOptions(path_column="Photo", label_column="breed"))
    assert get_entries(listing) == [("img/a.png", "pug")]


def test_list_image_paths_ignores_ambiguous_group_columns(write_list, tmp_path):
    source = write_list("photo,lot,camera\na,1,1\na,1,2\na,2,1")
    assert list_image_paths(source, path_column="photo") == [str(tmp_path / "img/a.png")]


def test_repeated_column_name_does_not_shift_group_columns(write_list):
    rows = ["img/a.png,cat,w1,w1,l1", "img/b c.JPG,cat,w2,w2,l1", "img/c.png,,w3,w3,l2"]
    source = write_list("\n".join(["path,label,wafer,wafer,lot", *rows]))
    assert read_labeled_listing(source).groups == ["l1", "l1", "l2"]
