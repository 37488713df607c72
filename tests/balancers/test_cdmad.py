import copy

import torch
from balancers.synthetic_step import PROBS, build_balancer_and_step
from torch.testing import assert_close


def compute_blank_logits(network):
    return copy.deepcopy(network.encoder.backbone).eval()(torch.ones(1, 3, 32, 32))[0].detach()


def test_refine_subtracts_the_logits_of_a_blank_image():
    balancer, step = build_balancer_and_step("CDMAD")
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log() - compute_blank_logits(step.network))


def test_refine_preserves_the_logits_before_start():
    balancer, step = build_balancer_and_step("CDMAD", progress=0.1)
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log())


def test_refine_restores_train_mode():
    balancer, step = build_balancer_and_step("CDMAD")
    balancer.refine(step, PROBS.log())
    assert step.network.encoder.backbone[1].training


def test_classifier_offset_is_the_negative_logits_of_a_blank_image():
    balancer, step = build_balancer_and_step("CDMAD")
    assert_close(balancer.test_offset(step.teacher), -compute_blank_logits(step.teacher))


def test_select_passes_every_row():
    balancer, step = build_balancer_and_step("CDMAD")
    _, mask = balancer.select(step, PROBS, step.mask)
    assert mask.tolist() == [1] * 4
