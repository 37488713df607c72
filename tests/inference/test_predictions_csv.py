"""The columns of `predict --details`."""

import pytest
from toy.calibration import read_csv_rows
from toy.thermal import train_thermal_run

import sawtk
from sawtk.files.listings.listing import read_labeled_listing

COLUMNS = ["path", "label", "confidence", "cold", "warm", "unknown_score"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return train_thermal_run(tmp_path_factory.mktemp("details"))


@pytest.fixture
def predict_lists(run, tmp_path):
    def predict(*texts, other_sources=(), details=True):
        paths = [tmp_path / f"{index}.{'csv' if ',' in text else 'txt'}" for index, text in enumerate(texts)]
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)
        sawtk.load(run).write_csv(
            [*paths, *other_sources], tmp_path / "out.csv", details, image_root=run.parent / "new"
        )
        return read_csv_rows(tmp_path / "out.csv")

    return predict


def get_extra_cells(rows):
    return [list(row.values())[len(COLUMNS) :] for row in rows]


def test_output_without_details_has_no_further_columns(predict_lists):
    assert list(predict_lists("path,lot\ncold/0.tif,7\n", details=False)[0]) == COLUMNS[:-1]


def test_details_merge_the_columns_of_all_sources(predict_lists, run):
    lists = "lot,file\n007,cold/0.tif\n", "path,note,Lot\ncold/0.tif,=1+1,8\n", "warm/0.tif 3\n"
    rows = predict_lists(*lists, other_sources=[run.parent / "new/warm/1.tif"])
    assert list(rows[0]) == [*COLUMNS, "lot", "note", "input_label"]
    assert get_extra_cells(rows) == [["007", "", ""], ["8", "'=1+1", ""], ["", "", "3"], ["", "", ""]]


def test_details_rename_colliding_columns(predict_lists):
    (row,) = predict_lists("path,label,input_label,Warm,unknown_score,x,x,\ncold/0.tif,1,2,3,4,5,6,\n")
    expected_names = ["input_input_label", "input_label", "input_Warm", "input_unknown_score", "x", "input_x"]
    assert list(row.items())[len(COLUMNS) :] == list(zip(expected_names, "123456", strict=True))


def test_details_join_the_values_of_a_repeated_image(predict_lists):
    rows = predict_lists("path,lot,note\ncold/0.tif,1,a\nwarm/0.tif,2,\n./cold/0.tif,1,b\n")
    assert get_extra_cells(rows) == [["1", "a | b"], ["2", ""]]


def test_details_keep_the_cells_of_an_unreadable_file(predict_lists):
    row, _ = predict_lists("path,lot\nmissing.tif,1\ncold/0.tif,2\n")
    assert list(row.values())[1:] == [""] * 5 + ["1"]


def test_output_with_details_is_a_labeled_list_with_the_predictions_and_the_groups(predict_lists, tmp_path):
    predict_lists("file,label,patient_id\ncold/0.tif,x,p1\nwarm/0.tif,y,p2\n")
    listing = read_labeled_listing(tmp_path / "out.csv")
    assert (listing.source_type, listing.labels, listing.groups) == ("review", ["cold", "warm"], ["p1", "p2"])
