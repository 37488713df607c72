import pytest
import torch
from balancers.synthetic_step import MASKED_SOFT_COUNTS, PRIOR, PROBS, build_balancer_and_step, create_loop_context
from torch.testing import assert_close


@pytest.fixture
def updated_balancer_and_step():
    balancer, step = build_balancer_and_step("SimPro")
    balancer.observe(step)
    balancer.after_step(create_loop_context(step, steps_done=100))
    return balancer, step


def test_labeled_class_weight_equalizes_the_weight_per_image():
    balancer, step = build_balancer_and_step("SimPro")
    assert balancer.class_weights(step, "labeled") == pytest.approx(2 * 100 / 200)


def test_select_returns_soft_targets():
    balancer, step = build_balancer_and_step("SimPro")
    targets, _ = balancer.select(step, torch.zeros(4, 3), step.mask)
    assert_close(targets, PROBS)


def test_refine_adds_the_updated_pool_prior(updated_balancer_and_step):
    balancer, step = updated_balancer_and_step
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log() + 2 * (0.3 + 0.1 * MASKED_SOFT_COUNTS / 3).log())


def test_offset_uses_the_updated_overall_prior(updated_balancer_and_step):
    balancer, step = updated_balancer_and_step
    overall_prior = 0.9 * PRIOR + 0.1 * (MASKED_SOFT_COUNTS + torch.tensor([1, 0, 1])) / 4
    assert_close(balancer.offset(step, "labeled"), 2 * overall_prior.log())
