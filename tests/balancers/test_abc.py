import torch
from balancers.synthetic_step import PROBS, build_balancer_and_step, compute_row_losses
from torch.testing import assert_close


def test_extra_loss_masks_rows_by_inverse_class_frequency(monkeypatch):
    monkeypatch.setattr(torch, "bernoulli", lambda probs: probs)
    balancer, step = build_balancer_and_step("ABC")
    labeled_losses = torch.tensor([1 / 3, 1]) * compute_row_losses(step.batch["labeled"], step.labels)
    unlabeled_losses = torch.tensor([1 - 0.5 * (1 - 1 / 6), 0, 0, 1]) * compute_row_losses(step.batch["strong"], PROBS)
    assert_close(balancer.extra_loss(step), labeled_losses.mean() + unlabeled_losses.mean())
