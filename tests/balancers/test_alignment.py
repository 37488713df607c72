import pytest
import torch

from sawtk.balancers import Alignment


def test_alignment_divides_by_the_mean_of_its_window():
    alignment = Alignment(2, window=2)
    for first_prob in (0.9, 0.1, 0.5):
        aligned_probs = alignment(torch.tensor([[first_prob, 1 - first_prob]]), torch.tensor([0.5, 0.5]))
    assert aligned_probs[0].tolist() == pytest.approx([0.7, 0.3])  # The mean of the last two batches is (0.3, 0.7).
