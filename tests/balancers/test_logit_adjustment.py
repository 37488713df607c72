import torch
import toy
from balancers.synthetic_step import PRIOR, build_balancer_and_step
from torch.nn import functional as F
from torch.testing import assert_close


def test_logit_adjustment_offsets_only_the_labeled_loss():
    balancer, step = build_balancer_and_step("LogitAdjustment", tau=2)
    assert_close(balancer.offset(step, "labeled"), 2 * PRIOR.log())
    assert balancer.offset(step, "unlabeled") == 0
    assert balancer.test_offset(None) == 0


def test_post_hoc_adjustment_offsets_only_the_test_logits():
    balancer, step = build_balancer_and_step("PostHocAdjustment", tau=2)
    assert_close(balancer.test_offset(None), -2 * PRIOR.log())
    assert balancer.offset(step, "labeled") == 0


def test_logit_adjustment_offset_is_applied_in_the_loss(tmp_path):
    overrides = {"model.type": "Supervised", "model.backbone.noisy": False}
    runner, batch = toy.build_runner_and_batch(tmp_path, overrides | toy.get_balancer_overrides("LogitAdjustment"))
    algorithm = runner.model
    adjusted_logits = algorithm.network(batch["labeled"]) + algorithm.info.prior.log()
    assert_close(algorithm(batch), F.cross_entropy(adjusted_logits, batch["labels"]))


def test_post_hoc_adjustment_offset_is_applied_in_the_classifier(tmp_path):
    algorithm = toy.build_runner(tmp_path, toy.get_balancer_overrides("PostHocAdjustment")).model
    images = torch.from_numpy(toy.make_images([0, 1, 2, 3]))
    assert_close(algorithm.build_classifier()(images), algorithm.ema.network(images) - algorithm.info.prior.log())
