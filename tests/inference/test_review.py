import pytest

from sawtk.inference.review import ReviewItem, write_review_list

UNLABELED_ITEM = ReviewItem(None, "a.png", "p1", "cat", 0.51234, cluster=2)
DOUBTFUL_ITEM = ReviewItem(None, "b.png", None, "cat", 0.75, current_label="=dog", doubt=0.98765)


@pytest.mark.parametrize(
    ("item", "expected_columns", "expected_row"),
    [
        (UNLABELED_ITEM, '"cluster"', '"a.png","","p1","cat",0.512,"",2'),
        (DOUBTFUL_ITEM, '"previous_label","doubt"', '"b.png","\'=dog","","cat",0.75,"","\'=dog",0.988'),
    ],
)
def test_write_review_list_writes_the_columns_of_its_items(tmp_path, item, expected_columns, expected_row):
    assert write_review_list(tmp_path, "list", [item]).read_text("utf-8-sig").splitlines() == [
        f'"path","label","group","suggestion","probability","new_class",{expected_columns}',
        expected_row,
    ]


@pytest.mark.parametrize(("is_edited", "expected_name"), [(False, "to_label.csv"), (True, "to_label_2.csv")])
def test_write_review_list_replaces_only_an_unedited_list(tmp_path, is_edited, expected_name):
    path = write_review_list(tmp_path, "to_label", [UNLABELED_ITEM])
    write_review_list(tmp_path, "label_issues", [DOUBTFUL_ITEM])
    if is_edited:
        path.write_text("edited")
    assert write_review_list(tmp_path, "to_label", [UNLABELED_ITEM] * 2).name == expected_name


@pytest.mark.parametrize("items", [[], [ReviewItem(None, None, None, "cat", 0.5)]])
def test_write_review_list_writes_nothing_without_paths(tmp_path, items):
    assert write_review_list(tmp_path, "to_label", items) is None
    assert list(tmp_path.iterdir()) == []
