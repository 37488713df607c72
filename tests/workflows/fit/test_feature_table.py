import numpy as np
import pytest
import torch

from sawtk.workflows.fit.feature_table import FeatureTable


@pytest.mark.parametrize(("rows", "expected"), [([5, 2], [50, 20]), ([2, 3, 9], [-2, -3, -9])])
def test_select_loads_only_requests_with_other_rows(rows, expected):
    table = FeatureTable(np.array([2, 5]), torch.tensor([[20], [50]]), [1], lambda rows: -torch.tensor(rows)[:, None])
    assert table.select(np.array(rows))[:, 0].tolist() == expected
