import numpy as np
import pytest
import torch
from balancers.synthetic_step import PRIOR, PROBS, build_balancer_and_step, compute_row_losses, create_loop_context
from torch.nn import functional as F
from torch.testing import assert_close


def test_refine_starts_with_the_full_strength():
    balancer, step = build_balancer_and_step("ACR")
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log() - 2 * PRIOR.log())


def test_select_also_passes_rows_with_confident_raw_probs():
    balancer, step = build_balancer_and_step("ACR")
    _, mask = balancer.select(step, PROBS, torch.tensor([0.0, 1, 0, 0]))
    assert mask.tolist() == [1, 1, 0, 1]


def test_extra_loss_trains_the_balanced_head_on_adjusted_labels():
    balancer, step = build_balancer_and_step("ACR")
    labeled_loss = F.cross_entropy(step.batch["labeled"] + 2 * PRIOR.log(), step.labels)
    # p / π² predicts the classes 1, 2, 2, 2 with confidence 0.69, 0.76, 0.98, 1. The head is confident on rows 0 and 3.
    unlabeled_losses = torch.tensor([1, 0, 1, 1]) * compute_row_losses(step.batch["strong"], torch.tensor([1, 2, 2, 2]))
    assert_close(balancer.extra_loss(step), labeled_loss + unlabeled_losses.mean())


def test_tau_is_the_softmax_of_the_distances_to_the_anchors():
    balancer, step = build_balancer_and_step("ACR")
    balancer.observe(step)
    balancer.after_step(create_loop_context(step, steps_done=17))
    pool_prior = 0.99 / 3 + np.array([0, 0.01, 0])  # Row 3 is a labeled image, so only row 0 is counted.
    anchors = np.array([[0.3, 0.6, 0.1], [1 / 3] * 3, [0.3, 0.1, 0.6]])
    distances = (anchors * np.log(anchors / pool_prior) + pool_prior * np.log(pool_prior / anchors)).sum(1) / 2
    assert balancer.tau == pytest.approx(2 * np.exp(distances[0]) / np.exp(distances).sum(), rel=1e-5)
