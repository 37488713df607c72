import pytest
import torch
from balancers.synthetic_step import PROBS, build_balancer_and_step, create_loop_context
from torch.nn import functional as F
from torch.testing import assert_close

PROTOTYPES = torch.tensor([[1.0, 1, 0], [0, 1, 0], [0, 0, 1]])


@pytest.fixture
def filled_queue():
    """DASO and a step, after three batches whose latest two features per class have the directions of `PROTOTYPES`."""
    balancer, step = build_balancer_and_step("DASO", blend_temperature=0.5, queue=2)
    for features, labels in (
        ([[9.0, 9, 9], [1, 0, 0]], [0, 0]),
        ([[1.0, 2, 0], [0, 1, 0]], [0, 1]),
        ([[0.0, 0, 1]] * 2, [2, 2]),
    ):
        step.batch |= {"labeled": torch.tensor(features), "labels": torch.tensor(labels)}
        balancer.observe(step)
    return balancer, step


def compute_semantic_logits(features):
    return F.cosine_similarity(features[:, None], PROTOTYPES, dim=2) / 0.05


def test_refine_preserves_the_probabilities_with_an_empty_queue():
    balancer, step = build_balancer_and_step("DASO")
    assert_close(balancer.refine(step, PROBS.log()).exp(), PROBS)


def test_extra_loss_is_zero_with_an_empty_queue():
    balancer, step = build_balancer_and_step("DASO")
    assert balancer.extra_loss(step) == 0


def test_observe_counts_the_pseudo_labels_that_pass_the_mask(filled_queue):
    balancer, _ = filled_queue
    assert balancer.pseudo_counts.tolist() == [0, 3, 3]


def test_refine_blends_more_for_frequent_pseudo_labels(filled_queue):
    balancer, step = filled_queue
    balancer.pseudo_counts.copy_(torch.tensor([2.0, 4, 0]))
    balancer.after_step(create_loop_context(step))
    blend_weights = torch.tensor([1, 0.25, 0, 0])[:, None]
    expected_probs = (1 - blend_weights) * PROBS + blend_weights * compute_semantic_logits(PROBS.log()).softmax(1)
    assert_close(balancer.refine(step, PROBS.log()).exp(), expected_probs)


def test_extra_loss_aligns_strong_similarities_to_weak_ones(filled_queue):
    balancer, step = filled_queue
    targets = compute_semantic_logits(PROBS.log()).softmax(1)
    assert_close(balancer.extra_loss(step), F.cross_entropy(compute_semantic_logits(step.batch["strong"]), targets))
