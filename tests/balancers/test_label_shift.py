import pytest
import torch
from balancers.synthetic_step import MASKED_SOFT_COUNTS, PRIOR, PROBS, build_balancer_and_step, create_loop_context
from torch.nn import functional as F
from torch.testing import assert_close

from sawtk.balancers.label_shift import estimate_class_prior

CONFUSION = torch.tensor([[240.0, 30, 30], [0, 420, 180], [0, 0, 100]])
SMOOTHED_POOL_PRIOR = torch.tensor([0.01, 0.204, 0.786])


@pytest.fixture
def self_training_stage():
    """LabelShift and a step, after a perfect classifier predicted the class counts (0, 20, 80) on the pool."""
    balancer, step = build_balancer_and_step("LabelShift", stage_length=1.0, tau=2, lean=0.5, correction=3)

    def count_predictions(model):
        assert model is step.teacher
        return 1000 * torch.eye(3), torch.tensor([0.0, 20, 80])

    balancer.stage = balancer.stages[1]
    balancer.before_stage(create_loop_context(step, count_predictions=count_predictions))
    balancer.observe(step)
    return balancer, step


def test_estimate_class_prior_inverts_the_confusion_matrix():
    prior = torch.tensor([0.1, 0.7, 0.2])
    assert_close(estimate_class_prior(CONFUSION, 500 * prior @ F.normalize(CONFUSION, p=1)), prior, atol=1e-3, rtol=0)


def test_estimate_class_prior_has_no_negative_entry():
    assert estimate_class_prior(CONFUSION, torch.tensor([0.0, 0, 9])).tolist() == pytest.approx([0, 0, 1], abs=0.01)


def test_extra_loss_is_the_adjusted_labeled_loss_in_the_first_stage():
    balancer, step = build_balancer_and_step("LabelShift", tau=2)
    balancer.stage = balancer.stages[0]
    assert_close(balancer.extra_loss(step), F.cross_entropy(step.batch["labeled"] + 2 * PRIOR.log(), step.labels))


def test_extra_loss_is_zero_in_self_training(self_training_stage):
    balancer, step = self_training_stage
    assert balancer.extra_loss(step) == 0


def test_refine_adds_the_pool_prior_and_the_rare_class_bias(self_training_stage):
    balancer, step = self_training_stage
    expected_logits = PROBS.log() - 0.5 * PRIOR.log() + SMOOTHED_POOL_PRIOR.log()
    assert_close(balancer.refine(step, PROBS.log()), expected_logits, atol=1e-3, rtol=0)


def test_unlabeled_offset_is_the_log_pool_prior(self_training_stage):
    balancer, step = self_training_stage
    assert_close(balancer.offset(step, "unlabeled"), SMOOTHED_POOL_PRIOR.log(), atol=1e-3, rtol=0)


def test_classifier_offset_subtracts_the_pseudo_label_and_overall_priors(self_training_stage):
    balancer, step = self_training_stage
    pseudo_label_prior = 0.3 + 0.1 * (MASKED_SOFT_COUNTS + 0.1) / 2.3
    overall_prior = (PRIOR + pseudo_label_prior) / 2
    assert_close(balancer.test_offset(step.teacher), -3 * (pseudo_label_prior.log() + overall_prior.log()))
