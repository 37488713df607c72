import pytest
import torch
from toy.calibration import sample_held_out

from sawtk.calibration.refit import LogitMap, cross_fit_logits, fit_logit_map

IDENTITY = LogitMap(1.0, torch.zeros(3))


def sample_logits(class_counts):
    held_out = sample_held_out(class_counts, separation=1.5)
    return held_out.probabilities.log(), held_out.labels


def test_fit_logit_map_reverses_a_distortion_on_imbalanced_images():
    logits, labels = sample_logits([4000, 1000, 500])
    scale, bias = fit_logit_map(2 * logits + torch.tensor([2.0, 0, -2]), labels, IDENTITY, 2.0)
    assert [scale, *bias] == pytest.approx([0.5, -1, 0, 1], abs=0.1)


def test_fit_logit_map_does_not_suppress_an_absent_class():
    assert fit_logit_map(*sample_logits([100, 100, 0]), IDENTITY, 2.0).bias[2] == 0


def test_cross_fit_logits_of_a_group_do_not_depend_on_its_other_images():
    logits, labels = sample_logits([20, 20, 20])
    changed_logits = torch.cat([-logits[:1], logits[1:]])
    expected, actual = (
        cross_fit_logits(values, labels, torch.arange(60) // 2, IDENTITY, 2.0) for values in (logits, changed_logits)
    )
    assert torch.equal(actual[1], expected[1])
    assert not torch.equal(actual[2], expected[2])
