import numpy as np
import pytest
import torch

from sawtk.errors import SawtkError
from sawtk.workflows.fit.inputs import convert_to_names


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (np.array([[7], [8]], np.uint8), ["7", "8"]),
        (torch.tensor([7.0, 8.0], requires_grad=True), ["7", "8"]),
        ([torch.tensor(7), torch.tensor([8])], ["7", "8"]),
        (np.array([b"cat", "é".encode()]), ["cat", "é"]),
        ([np.float32(1), np.float32("nan")], ["1", None]),
        (np.ma.array([1, 2], mask=[False, True]), ["1", None]),
        (np.eye(3)[[2, 0]], ["2", "0"]),
        ([[False, True], [False, False]], ["1", None]),
        (range(2), ["0", "1"]),
    ],
)
def test_convert_to_names_returns_scalar_names(column, expected):
    assert convert_to_names(column, "The labels", 2) == expected


@pytest.mark.parametrize("column", [[[1, 1], [0, 1]], [[0.9, 0.1], [0, 1]], [["a", "b"], ["a"]], "ab", {0: 1}, [1]])
def test_convert_to_names_rejects_other_shapes(column):
    with pytest.raises(SawtkError, match=r"The labels (must|have the length)"):
        convert_to_names(column, "The labels", 2)


def test_convert_to_names_reads_pandas_objects():
    pandas = pytest.importorskip("pandas")
    series = pandas.Series(["cat", None], index=[5, 3])
    columns = [series, series.astype("category"), series.astype("string"), series.to_frame()]
    columns.append(pandas.get_dummies(series).assign(dog=False))
    assert [convert_to_names(column, "The labels", 2) for column in columns] == [["cat", None]] * 5
