import pytest
from balancers.synthetic_step import PROBS, build_balancer_and_step
from torch.testing import assert_close

EXPECTED_OFFSET = 0.4 * (1 / 6 + PROBS.mean(0) / 2).log()


@pytest.fixture
def observed_balancer_and_step():
    balancer, step = build_balancer_and_step("DebiasPL", momentum=0.5)
    balancer.observe(step)
    return balancer, step


def test_refine_subtracts_the_log_running_mean(observed_balancer_and_step):
    balancer, step = observed_balancer_and_step
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log() - EXPECTED_OFFSET)


def test_offset_applies_only_to_the_unlabeled_loss(observed_balancer_and_step):
    balancer, step = observed_balancer_and_step
    assert_close(balancer.offset(step, "unlabeled"), EXPECTED_OFFSET)
    assert balancer.offset(step, "labeled") == 0
