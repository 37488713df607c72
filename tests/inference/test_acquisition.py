import pytest
import torch
from torch import nn

from sawtk.errors import SawtkError
from sawtk.inference.acquisition import (
    MAX_LABEL_BUDGET,
    PoolSample,
    Reservoir,
    check_label_budget,
    find_clusters,
    select_informative,
)


def make_sample(probabilities, features=None, unknown_score=None):
    count = len(probabilities)
    features = torch.eye(count) if features is None else torch.tensor(features)
    unknown_score = torch.zeros(count) if unknown_score is None else torch.tensor(unknown_score)
    return PoolSample(torch.arange(count), features, torch.tensor(probabilities), unknown_score)


def test_select_informative_prefers_a_small_margin():
    sample = make_sample([[0.9, 0.1], [0.5, 0.5], [0.3, 0.7]])
    assert select_informative(sample, torch.tensor([10.0, 10.0]), 5).tolist() == [1, 2, 0]


def test_select_informative_prefers_the_rare_class():
    sample = make_sample([[0.7, 0.3], [0.3, 0.7]])
    assert select_informative(sample, torch.tensor([50.0, 2.0]), 1).tolist() == [1]


def test_select_informative_skips_the_copy_of_a_selected_image():
    sample = make_sample([[0.5, 0.5], [0.5, 0.5], [0.8, 0.2]], [[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])
    assert select_informative(sample, torch.tensor([10.0, 10.0]), 2).tolist() == [0, 2]


def test_select_informative_skips_an_outlier():
    features = [[1.0, 0.0]] * 12 + [[0.0, 1.0]]
    sample = make_sample([[0.6, 0.4]] * 12 + [[0.5, 0.5]], features)
    assert select_informative(sample, torch.tensor([10.0, 10.0]), 1).tolist() == [0]


def test_select_informative_skips_an_unknown_image():
    sample = make_sample([[0.5, 0.5], [0.8, 0.2]], unknown_score=[0.95, 0.0])
    assert select_informative(sample, torch.tensor([10.0, 10.0]), 1).tolist() == [1]


def collect_indices(weights, capacity, batch_size):
    reservoir = Reservoir(capacity)
    for indices in torch.arange(len(weights)).split(batch_size):
        reservoir.add_batch(PoolSample(*[indices] * 4), weights[indices])
    return reservoir.collect_sample().indices


def test_reservoir_does_not_depend_on_the_batch_size():
    weights = torch.linspace(0.1, 1, 500)
    assert collect_indices(weights, 20, 7).equal(collect_indices(weights, 20, 500))


def test_reservoir_retains_every_row_with_a_weight_up_to_its_capacity():
    assert collect_indices(torch.tensor([True, False, True]), 5, 2).tolist() == [0, 2]


def test_reservoir_samples_in_proportion_to_the_weights():
    indices = collect_indices(torch.tensor([1.0, 4.0]).repeat(20_000), 1000, 512)
    assert float((indices % 2).float().mean()) == pytest.approx(0.8, abs=0.04)


def test_find_clusters_returns_the_dense_groups_by_size():
    generator = torch.Generator().manual_seed(0)
    centers = torch.eye(64)[[0] * 6 + [1] * 9 + [2] * 3 + list(range(10, 30))]
    directions = nn.functional.normalize(centers + 0.03 * torch.randn(centers.shape, generator=generator))
    assert [sorted(item.tolist()) for item in find_clusters(directions, 0.8)] == [list(range(6, 15)), list(range(6))]


@pytest.mark.parametrize("count", [0, 1])
def test_find_clusters_accepts_too_few_images(count):
    assert find_clusters(torch.ones(count, 1), 0.5) == []


@pytest.mark.parametrize("label_budget", [0, 1.5, "48", MAX_LABEL_BUDGET + 1])
def test_check_label_budget_rejects_an_invalid_value(label_budget):
    with pytest.raises(SawtkError, match="label_budget"):
        check_label_budget(label_budget)
