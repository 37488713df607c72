import math

import pytest
from algorithms.reference_losses import WEAK_PROBS, build_algorithm_and_batch, create_step, to_one_hot
from torch.nn import functional as F
from torch.testing import assert_close


@pytest.fixture
def algorithm(tmp_path):
    return build_algorithm_and_batch(tmp_path, "SoftMatch", momentum=0.5)[0]


def test_mask_is_a_truncated_gaussian_of_the_aligned_confidence(algorithm):
    confidence = F.normalize(WEAK_PROBS / (0.125 + WEAK_PROBS.mean(0) / 2), p=1).amax(1)
    mean = 0.125 + confidence.mean() / 2
    variance = 0.5 + confidence.var() / 2
    expected_mask = [math.exp(-(min(value - mean, 0) ** 2) / (2 * variance / 4)) for value in confidence]
    assert min(expected_mask) < 1
    _, mask = algorithm.compute_targets(create_step(algorithm), WEAK_PROBS)
    assert mask.tolist() == pytest.approx(expected_mask)


def test_targets_come_from_the_unaligned_probabilities(algorithm):
    targets, _ = algorithm.compute_targets(create_step(algorithm), WEAK_PROBS)
    assert_close(targets, to_one_hot([0, 0, 1]))
