from algorithms.reference_losses import (
    UNLABELED_WEIGHTS,
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_cross_entropy,
    compute_supervised_loss,
    predict_probs,
    to_one_hot,
)


def test_freematch_loss_matches_the_reference(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "FreeMatch", momentum=0.1, fairness_weight=0.3)

    def compute_expected_loss(network):
        probs = predict_probs(network, batch)
        confidence, labels = probs.max(1)
        mean_confidence, mean_probs, mean_labels = (
            0.025 + 0.9 * values.mean(0) for values in (confidence, probs, to_one_hot(labels))
        )
        mask = confidence >= (mean_confidence * mean_probs / mean_probs.max())[labels]
        assert 0 < mask.sum() < len(mask)
        strong_logits = network(batch["strong"])
        masked_probs = strong_logits[mask].softmax(1)
        running_ratio = mean_probs / mean_labels
        batch_ratio = masked_probs.mean(0) * (1 / to_one_hot(masked_probs.argmax(1)).mean(0)).nan_to_num(posinf=0)
        fairness = (running_ratio / running_ratio.sum() * (batch_ratio / batch_ratio.sum() + 1e-12).log()).sum()
        unlabeled_loss = compute_cross_entropy(strong_logits, to_one_hot(labels), UNLABELED_WEIGHTS, mask)
        return compute_supervised_loss(network, batch) + unlabeled_loss + 0.3 * fairness

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)
