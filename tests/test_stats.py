import pytest
import torch

from sawtk.stats import compute_ramp


def test_compute_ramp_rises_linearly_and_saturates_at_one():
    assert compute_ramp(torch.tensor([0, 0.1, 0.4, 0.9]), until=0.4).tolist() == pytest.approx([0, 0.25, 1, 1])
