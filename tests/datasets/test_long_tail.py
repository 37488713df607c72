import numpy as np
import pytest

from sawtk.datasets.long_tail import ClassDistribution, split_indices_by_class

PUBLISHED_CIFAR10_COUNTS = [1500, 899, 539, 323, 193, 116, 69, 41, 25, 15]


@pytest.mark.parametrize(
    ("shape", "ranks"),
    [
        ("long_tail", range(10)),
        ("uniform", [0] * 10),
        ("reversed", range(9, -1, -1)),
        ("middle", [8, 6, 4, 2, 0, 1, 3, 5, 7, 9]),
        ("head_tail", [1, 3, 5, 7, 9, 8, 6, 4, 2, 0]),
    ],
)
def test_class_distribution_matches_the_published_counts(shape, ranks):
    assert ClassDistribution(1500, 100, shape).compute_counts(10) == [PUBLISHED_CIFAR10_COUNTS[rank] for rank in ranks]


def test_class_distribution_matches_the_published_pool_total():
    assert sum(ClassDistribution(3000, 100).compute_counts(10)) == 7443


def test_class_distribution_does_not_round_down_an_exact_integer():
    assert ClassDistribution(1500, 150).compute_counts(10)[-1] == 10


def test_split_indices_without_a_seed_selects_the_first_images_and_reserves_the_last():
    labeled, pool, reserved_indices = split_indices_by_class(
        np.arange(20) % 2, "ab", [[2, 1], [3, 8]], None, reserved_count=2
    )
    assert labeled.tolist() == [0, 2, 1]
    assert pool.tolist() == [4, 6, 8, *range(3, 19, 2)]
    assert reserved_indices.tolist() == [16, 18, 19]
