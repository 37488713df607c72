from algorithms.reference_losses import (
    LABELED_WEIGHTS,
    apply_fixed_mixup,
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_cross_entropy,
    compute_squared_error,
    predict_probs,
    sharpen_probs,
    to_one_hot,
)

from sawtk.algorithms import mixmatch


def test_mixmatch_loss_matches_the_reference(tmp_path, monkeypatch):
    monkeypatch.setattr(mixmatch, "apply_mixup", apply_fixed_mixup)
    algorithm, batch = build_algorithm_and_batch(tmp_path, "MixMatch")

    def compute_expected_loss(network):
        mean_probs = (predict_probs(network, batch) + predict_probs(network, batch, "weak2")) / 2
        inputs, targets = apply_fixed_mixup(
            [batch[view_name] for view_name in ("labeled", "weak", "weak2")],
            [to_one_hot(batch["labels"]), *[sharpen_probs(mean_probs, 0.5)] * 2],
        )
        labeled_loss = compute_cross_entropy(network(inputs[:8]), targets[:8], LABELED_WEIGHTS)
        return labeled_loss + 100 * 0.25 * compute_squared_error(network(inputs[8:]), targets[8:])

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)
