from algorithms.reference_losses import (
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_supervised_loss,
)


def test_supervised_loss_matches_the_reference(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "Supervised")
    assert_loss_and_gradients_match(algorithm, batch, lambda network: compute_supervised_loss(network, batch))
