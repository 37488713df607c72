import pytest
from balancers.synthetic_step import PRIOR, PROBS, build_balancer_and_step, compute_row_losses
from torch.nn import functional as F
from torch.testing import assert_close

POOL_PRIOR = PROBS[:3].mean(0)  # Row 3 is a labeled image.
TARGET_PRIOR = F.normalize(POOL_PRIOR ** (1 - 0.9 / 4), p=1, dim=0)


@pytest.fixture
def observed_balancer_and_step():
    balancer, step = build_balancer_and_step("ADELLO", momentum=0)
    balancer.observe(step)
    return balancer, step


@pytest.mark.parametrize(("branch", "source_prior"), [("labeled", PRIOR), ("unlabeled", POOL_PRIOR)])
def test_offset_is_the_log_ratio_to_the_target_prior(observed_balancer_and_step, branch, source_prior):
    balancer, step = observed_balancer_and_step
    assert_close(balancer.offset(step, branch), (source_prior / TARGET_PRIOR).log())


def test_extra_loss_covers_only_the_rows_below_the_threshold(observed_balancer_and_step):
    balancer, step = observed_balancer_and_step
    row_losses = compute_row_losses(step.batch["strong"] + (POOL_PRIOR / TARGET_PRIOR).log(), PROBS)
    assert_close(balancer.extra_loss(step), row_losses[1:3].sum() / 4, rtol=1e-5, atol=0)
