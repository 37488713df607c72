from algorithms.reference_losses import (
    UNLABELED_WEIGHTS,
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_cross_entropy,
    compute_median_confidence,
    compute_supervised_loss,
    predict_probs,
)


def test_uda_loss_matches_the_reference(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "UDA")
    algorithm.threshold = compute_median_confidence(algorithm, batch)

    def compute_expected_loss(network):
        targets = (network(batch["weak"]).detach() / 0.4).softmax(1)
        mask = predict_probs(network, batch).amax(1) >= algorithm.threshold
        unlabeled_loss = compute_cross_entropy(network(batch["strong"]), targets, UNLABELED_WEIGHTS, mask)
        return compute_supervised_loss(network, batch) + unlabeled_loss

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)
