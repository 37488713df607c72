import pytest
import torch
from algorithms.reference_losses import WEAK_PROBS, build_algorithm_and_batch, create_step


@pytest.fixture
def algorithm(tmp_path):
    return build_algorithm_and_batch(tmp_path, "FlexMatch")[0]


def test_mask_uses_the_counts_from_before_the_step(algorithm):
    _, mask = algorithm.compute_targets(create_step(algorithm), WEAK_PROBS)
    assert mask.tolist() == [1, 1, 1]


def test_confident_label_persists_after_an_unconfident_prediction(algorithm):
    algorithm.compute_targets(create_step(algorithm), WEAK_PROBS)
    algorithm.compute_targets(create_step(algorithm, (5, 5, 0)), WEAK_PROBS[[0, 0, 2]])
    assert algorithm.learned[:6].tolist() == [0, -1, -1, -1, -1, 0]


def test_repeated_image_is_counted_once(algorithm):
    algorithm.compute_targets(create_step(algorithm, (5, 5, 0)), WEAK_PROBS[[0, 0, 0]])
    assert algorithm.counts.tolist() == [algorithm.info.pool_size - 2, 2, 0, 0, 0]


def test_class_with_fewer_confident_labels_has_a_lower_threshold(algorithm):
    # b = (1, 0.5), so the thresholds are 0.95 and 0.95 / 3.
    algorithm.counts.copy_(torch.tensor([10, 20, 10, 0, 0]))
    probs = torch.cat([WEAK_PROBS[1:], torch.tensor([[0.25, 0.31, 0.24, 0.2]])])
    _, mask = algorithm.compute_targets(create_step(algorithm), probs)
    assert mask.tolist() == [0, 1, 0]
