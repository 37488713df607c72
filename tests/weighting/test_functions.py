import pytest
import torch

from sawtk.errors import SawtkError
from sawtk.registry import WEIGHTINGS
from sawtk.weighting import compute_class_weights

CIFAR_COUNTS = [1500, 899, 539, 323, 193, 116, 69, 41, 25, 15]


def compute_uncapped_weights(counts, config):
    return compute_class_weights(WEIGHTINGS.build(config), torch.tensor(counts), max_ratio=None).tolist()


@pytest.mark.parametrize(
    ("beta", "expected_weights"),
    [
        (0.99, [0.4297, 0.4297, 0.4316, 0.4471, 0.5018, 0.6242, 0.8591, 1.2723, 1.9340, 3.0705]),
        ("auto", [0.1509, 0.1627, 0.1937, 0.2553, 0.3659, 0.5528, 0.8747, 1.4190, 2.2782, 3.7467]),
    ],
)
def test_effective_number_matches_the_weights_of_the_saw_authors(beta, expected_weights):
    weights = compute_uncapped_weights(CIFAR_COUNTS, dict(type="effective_number", beta=beta))
    assert weights == pytest.approx(expected_weights, abs=6e-5)


@pytest.mark.parametrize(
    ("config", "ratio"),
    [
        (dict(type="effective_number", beta=0), 1),
        (dict(type="effective_number", beta=1), 9),
        (dict(type="smoothed_inverse", nu=0), 1),
        (dict(type="smoothed_inverse", nu=10), (100 + 900) / (100 + 100)),
        (dict(type="power", exponent=0.5), 3),
        (dict(type="inverse_frequency"), 9),
        (dict(type="uniform"), 1),
    ],
)
def test_weight_ratio_of_two_classes_matches_the_formula(config, ratio):
    assert compute_uncapped_weights([90, 10], config) == pytest.approx([2 / (1 + ratio), 2 * ratio / (1 + ratio)])


@pytest.mark.parametrize("beta", [1.5, -0.1, "automatic", True, float("nan")])
def test_effective_number_rejects_an_invalid_beta(beta):
    with pytest.raises(SawtkError, match="beta must be a number from 0 to 1 or 'auto'"):
        WEIGHTINGS.build(dict(type="effective_number", beta=beta))
