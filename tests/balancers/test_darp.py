import pytest
import torch
from balancers.synthetic_step import PRIOR, PROBS, build_balancer_and_step, create_loop_context
from torch.nn import functional as F
from torch.testing import assert_close

from sawtk.balancers.darp import refine_table

TABLE = torch.rand(60, 3, generator=torch.Generator().manual_seed(0)).mul(3).softmax(1)
CLASS_COUNTS = torch.tensor([15.0, 40, 5])


@pytest.fixture(scope="module")
def refined_table():
    return refine_table(TABLE, CLASS_COUNTS, delta=100, alternations=60)


def test_refine_table_columns_sum_to_the_class_counts(refined_table):
    assert_close(refined_table.sum(0), CLASS_COUNTS, atol=0.01, rtol=0)


def test_refine_table_rows_sum_to_one(refined_table):
    assert_close(refined_table.sum(1), torch.ones(60))


def test_refine_table_meets_the_optimality_condition(refined_table):
    # At the optimum, log(Q / A) / H is the sum of a constant per row and a constant per column.
    initial_probs = F.normalize(TABLE * CLASS_COUNTS / TABLE.sum(0), p=1)
    entropy = -(initial_probs * initial_probs.log()).sum(1, keepdim=True)
    duals = (refined_table / initial_probs).log() / entropy
    assert (duals - duals[:, :1]).std(0).max() < 1e-3


def test_refine_table_with_a_small_delta_favors_the_largest_entries_of_a_column():
    column = refine_table(TABLE, CLASS_COUNTS, delta=2, alternations=10)[:, 2]
    assert set(column.topk(3).indices.tolist()) <= set(TABLE[:, 2].topk(10).indices.tolist())


def test_refine_stores_the_probabilities_by_pool_index():
    balancer, step = build_balancer_and_step("DARP")
    balancer.refine(step, PROBS.log())
    assert_close(balancer.table[step.indices], PROBS)


def test_refine_preserves_the_logits_before_start():
    balancer, step = build_balancer_and_step("DARP", progress=0.3, interval=10)
    balancer.after_step(create_loop_context(step))
    assert_close(balancer.refine(step, PROBS.log()), PROBS.log())


def test_refine_returns_the_refined_rows_after_start():
    balancer, step = build_balancer_and_step("DARP", progress=0.4, interval=10)
    balancer.refine(step, PROBS.log())
    balancer.after_step(create_loop_context(step))
    expected_probs = refine_table(balancer.table, 200 * PRIOR, 2, 10)[step.indices]
    assert_close(balancer.refine(step, PROBS.log()).exp(), expected_probs)
