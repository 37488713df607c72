from sawtk.files.listings.groups import assign_groups
from sawtk.files.listings.listing import read_labeled_listing


def test_level_assigns_no_group_in_sibling_directory_with_same_prefix(create_files, tmp_path):
    create_files("data/slide_1/a.png", "data_2/slide_2/b.png")
    (tmp_path / "data/list.csv").write_text("path,label\nslide_1/a.png,cat\n../data_2/slide_2/b.png,dog")
    listing = read_labeled_listing(tmp_path / "data/list.csv")
    assign_groups([listing], group_by=1)
    assert listing.groups == ["slide_1", None]
