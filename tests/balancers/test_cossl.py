import pytest
import torch
from balancers.synthetic_step import PROBS, build_balancer_and_step
from torch.nn import functional as F
from torch.testing import assert_close

HEAD_BIAS = torch.tensor([0, 0, 1.0])


@pytest.fixture
def last_stage():
    balancer, step = build_balancer_and_step("CoSSL")
    step.network.heads["cossl"].bias.data += HEAD_BIAS
    balancer.stage = balancer.stages[2]
    return balancer, step


def test_extra_loss_blends_rare_class_features_with_pool_features(last_stage, monkeypatch):
    monkeypatch.setattr(torch, "bernoulli", lambda probs: probs)
    monkeypatch.setattr(torch, "rand_like", torch.ones_like)
    balancer, step = last_stage
    labeled_features = step.batch["labeled"]
    pool_features = torch.tensor([[0.0, 5, 0], [3, 0, 0]])
    labels = torch.tensor([1, 2])
    step.batch |= {"balanced": labeled_features, "other": pool_features, "balanced_labels": labels}
    # The pool feature's weight is 0 for the majority class, and 0.4 * (1 - 10 / 60) = 1 / 3 for class 2.
    blended_features = torch.stack([labeled_features[0], labeled_features[1] * 2 / 3 + pool_features[1] / 3])
    assert_close(balancer.extra_loss(step), F.cross_entropy(blended_features + HEAD_BIAS, labels))


def test_refine_returns_the_logits_of_the_cossl_head(last_stage):
    balancer, step = last_stage
    assert_close(balancer.refine(step, torch.zeros(4, 3)), PROBS.log() + HEAD_BIAS)
