import pytest
from algorithms.reference_losses import (
    UNLABELED_WEIGHTS,
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_cross_entropy,
    compute_median_confidence,
    compute_supervised_loss,
    predict_probs,
    to_one_hot,
)
from torch.nn import functional as F
from torch.testing import assert_close

from sawtk.structures import STRONG


@pytest.mark.parametrize("weigh_pseudo_labels", [False, True])
def test_fixmatch_loss_with_two_strong_views_matches_the_reference(tmp_path, weigh_pseudo_labels):
    options = dict(strong_views=2, unlabeled_weight=0.7, weigh_pseudo_labels=weigh_pseudo_labels)
    algorithm, batch = build_algorithm_and_batch(tmp_path, "FixMatch", **options)
    algorithm.threshold = compute_median_confidence(algorithm, batch)

    def compute_expected_loss(network):
        probs = predict_probs(network, batch)
        if weigh_pseudo_labels:
            probs = F.normalize(probs * UNLABELED_WEIGHTS, p=1)
        mask = probs.amax(1) >= algorithm.threshold
        view_losses = [
            compute_cross_entropy(network(batch[view_name]), to_one_hot(probs.argmax(1)), UNLABELED_WEIGHTS, mask)
            for view_name in ("strong", "strong2")
        ]
        return compute_supervised_loss(network, batch) + 0.7 * sum(view_losses) / 2

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)


def test_fixmatch_loss_ignores_an_undeclared_strong_view(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "FixMatch", threshold=0)
    expected_loss = algorithm(batch)
    algorithm.base_views["strong_a"] = STRONG
    assert_close(algorithm(batch | {"strong_a": 255 - batch["strong"]}), expected_loss, rtol=0, atol=0)
