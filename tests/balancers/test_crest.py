import pytest
import torch
import toy
from balancers.synthetic_step import PRIOR, PROBS, build_balancer_and_step, create_loop_context
from torch.nn import functional as F
from torch.testing import assert_close

from sawtk.balancers.crest import select_promoted_labels
from sawtk.structures import Predictions


@pytest.fixture
def last_generation():
    """CReST+ and a step, after every pool image was predicted as the rarest class."""
    balancer, step = build_balancer_and_step("CReST", align=True, generations=3)
    balancer.stage = balancer.stages[2]
    balancer.before_stage(create_loop_context(step, predictions=Predictions(torch.full((200,), 2), torch.rand(200))))
    return balancer, step


def test_select_promoted_labels_promotes_more_of_rarer_classes():
    # The fractions are (8/27)^(1/3) = 2/3 for the middle class, 1/3 for the largest, and 1 for the smallest.
    predictions = Predictions(torch.arange(9) // 3, torch.tensor([0.5, 0.9, 0.7, 0.6, 0.5, 0.9, 0.4, 0.5, 0.6]))
    labels = select_promoted_labels(predictions, torch.tensor([8.0, 27, 1]), 1 / 3)
    assert labels.tolist() == [-1, 0, 0, -1, -1, 1, 2, 2, 2]


def test_labeled_images_in_the_pool_are_not_promoted(last_generation):
    balancer, _ = last_generation
    assert balancer.promoted().tolist() == [2] * 100 + [-1] * 100


def test_last_generation_aligns_to_the_prior_at_final_power(last_generation):
    balancer, step = last_generation
    assert_close(balancer.refine(step, PROBS.log()).exp(), F.normalize(PROBS * PRIOR**0.5 / PROBS.mean(0), p=1))


def test_each_generation_restarts_the_network_and_the_schedule(tmp_path):
    runner = toy.build_runner(tmp_path, {"model.balancers.crest": dict(type="CReST", generations=2)})
    batch_norm = runner.model.network.encoder.backbone[1]
    snapshots = toy.train_and_collect(
        runner, lambda _: (float(runner.model.progress), int(batch_norm.num_batches_tracked))
    )
    assert snapshots[:10] == snapshots[10:]
