import pytest
import torch
from toy.calibration import sample_held_out

from sawtk.calibration.temperature import fit_confidence_scale, fit_prior_bias

HELD_OUT = sample_held_out([1500] * 3, separation=1.5)


@pytest.mark.parametrize("factor", [0.3, 1, 4])
def test_fit_confidence_scale_undoes_a_factor(factor):
    scale = fit_confidence_scale(factor * HELD_OUT.probabilities.log(), HELD_OUT.labels, HELD_OUT.unknown_score)
    assert scale * factor == pytest.approx(1, abs=0.12)


def test_fit_confidence_scale_is_1_without_images():
    assert fit_confidence_scale(torch.empty(0, 3), torch.empty(0), torch.empty(0)) == 1


@pytest.mark.parametrize("exponent", [0, 0.5, 1])
def test_fit_prior_bias_removes_the_labeled_prior(exponent):
    counts = torch.tensor([100.0, 10.0, 2.0])
    offsets = exponent * counts.log()
    residuals = offsets + fit_prior_bias(HELD_OUT.probabilities.log() + offsets, HELD_OUT.labels, counts)
    assert residuals.std() < 1e-5
