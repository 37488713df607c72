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


def test_pseudo_label_loss_matches_the_reference(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "PseudoLabel")
    algorithm.threshold = compute_median_confidence(algorithm, batch)

    def compute_expected_loss(network):
        confidence, labels = predict_probs(network, batch).max(1)
        mask = confidence >= algorithm.threshold
        unlabeled_loss = compute_cross_entropy(network(batch["weak"]), to_one_hot(labels), UNLABELED_WEIGHTS, mask)
        return compute_supervised_loss(network, batch) + 0.25 * unlabeled_loss

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)
