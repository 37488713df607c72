import pytest
from balancers.synthetic_step import MASKED_SOFT_COUNTS, PRIOR, PROBS, build_balancer_and_step
from torch.testing import assert_close

POOL_PRIOR = 0.3 + 0.1 * (MASKED_SOFT_COUNTS + 0.1) / 2.3


@pytest.fixture
def observed_balancer_and_step():
    balancer, step = build_balancer_and_step("PoolPrior", stage_length=1.0, tau=2, guess=0.5)
    balancer.observe(step)
    return balancer, step


def test_refine_adds_the_scaled_log_pool_prior(observed_balancer_and_step):
    balancer, step = observed_balancer_and_step
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log() + 0.5 * POOL_PRIOR.log())


@pytest.mark.parametrize(("branch", "prior"), [("labeled", PRIOR), ("unlabeled", POOL_PRIOR)])
def test_offset_uses_the_prior_of_its_branch(observed_balancer_and_step, branch, prior):
    balancer, step = observed_balancer_and_step
    assert_close(balancer.offset(step, branch), 2 * prior.log())
