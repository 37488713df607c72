import pytest
import torch
from balancers.synthetic_step import PROBS, build_balancer_and_step, create_loop_context

from sawtk.structures import Predictions


def test_thresholds_pass_the_same_fraction_as_in_the_majority_class():
    balancer, step = build_balancer_and_step("Adsh")
    labels = torch.tensor([1, 1, 1, 1, 0, 0, 0, 0])
    confidence = torch.tensor([0.99, 0.96, 0.9, 0.8, 0.7, 0.4, 0.45, 0.35])
    balancer.after_epoch(create_loop_context(step, predictions=Predictions(labels, confidence)))
    assert balancer.thresholds.tolist() == pytest.approx([0.45, 0.96, 0.95])


def test_select_applies_the_threshold_of_the_predicted_class():
    balancer, step = build_balancer_and_step("Adsh")
    balancer.thresholds.copy_(torch.tensor([0.45, 0.96, 0.95]))
    _, mask = balancer.select(step, PROBS, step.mask)
    assert mask.tolist() == [1, 1, 0, 1]
