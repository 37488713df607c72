from pathlib import Path

import numpy as np
import pytest

from sawtk.datasets.feature_files import FeatureFiles
from sawtk.errors import SawtkError

ROWS = np.eye(8)


def load_splits(directory, **arrays_by_split):
    for split_name, arrays in arrays_by_split.items():
        np.savez(directory / f"{split_name}.npz", **arrays)
    return FeatureFiles(**{name: str(directory / f"{name}.npz") for name in arrays_by_split}).load()


def get_row_names(splits):
    return [
        [Path(splits.names[row]).name for row in split.rows] for split in (splits.labeled, splits.unlabeled, splits.val)
    ]


@pytest.mark.parametrize("labels", [["0", "1", "", "NA"], [0, 1, np.nan, np.nan], [b"0", b"1", b" ", b"unlabeled"]])
def test_rows_without_a_label_are_unlabeled(tmp_path, labels):
    splits = load_splits(tmp_path, labeled=dict(features=ROWS[:4], labels=labels))
    assert (splits.classes, get_row_names(splits)[1]) == (("0", "1"), ["labeled.npz[2]", "labeled.npz[3]"])


def test_identical_rows_of_any_type_count_once(tmp_path):
    splits = load_splits(
        tmp_path,
        labeled=dict(features=ROWS[[0, 1, 1]].astype(np.int8), labels=list("abb")),
        unlabeled=dict(features=np.where(ROWS, 1, -0.0)[[0, 2, 3, 3]]),
        val=dict(features=ROWS[[1, 2]].astype(np.float32), labels=list("ba")),
    )
    assert get_row_names(splits) == [["labeled.npz[0]", "labeled.npz[1]"], ["unlabeled.npz[2]"], ["val.npz[1]"]]


def test_groups_stay_on_one_side(tmp_path):
    splits = load_splits(
        tmp_path,
        labeled=dict(features=ROWS[:2], labels=list("ab"), groups=["lot7", ""]),
        unlabeled=dict(features=ROWS[2:4], groups=["lot8", "lot7"]),
        val=dict(features=ROWS[4:7], labels=list("aab"), groups=["Lot_007", "lot8", ""]),
    )
    assert get_row_names(splits)[1:] == [["unlabeled.npz[1]"], ["val.npz[1]", "val.npz[2]"]]


@pytest.mark.parametrize(
    ("arrays_by_split", "expected"),
    [
        (dict(labeled=dict(features=ROWS[[0, 0]], labels=list("ab"))), r"\[0\] and .*\[1\] are the same row"),
        (dict(labeled=dict(features=ROWS[:2], labels=["cat", "Cat"])), "differ only in spelling"),
        (dict(labeled=dict(features=ROWS[:2], labels=["", ""])), "No row in"),
        (dict(labeled=dict(features=ROWS[:2])), "no array named 'labels'"),
        (dict(unlabeled=dict(features=np.eye(3))), r"unlabeled.npz\[0\] has 3 features, expected 8"),
        (dict(val=dict(features=ROWS[2:3], labels=["c"])), r"val.npz\[0\] has the class 'c'"),
        (dict(val=dict(features=ROWS[:1], labels=["a"])), "Every validation row"),
    ],
)
def test_invalid_data_is_rejected(tmp_path, arrays_by_split, expected):
    with pytest.raises(SawtkError, match=expected):
        load_splits(tmp_path, **{"labeled": dict(features=ROWS[:2], labels=list("ab"))} | arrays_by_split)
