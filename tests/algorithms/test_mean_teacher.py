from algorithms.reference_losses import (
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_squared_error,
    compute_supervised_loss,
    predict_probs,
)


def test_mean_teacher_loss_matches_the_reference(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "MeanTeacher")
    targets = predict_probs(algorithm.ema.network, batch)

    def compute_expected_loss(network):
        unlabeled_loss = compute_squared_error(network(batch["weak2"]), targets)
        return compute_supervised_loss(network, batch) + 50 * 0.25 * unlabeled_loss

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)
