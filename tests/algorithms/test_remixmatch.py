import torch
from algorithms.reference_losses import (
    LABELED_WEIGHTS,
    UNLABELED_WEIGHTS,
    apply_fixed_mixup,
    assert_loss_and_gradients_match,
    build_algorithm_and_batch,
    compute_cross_entropy,
    predict_probs,
    sharpen_probs,
    to_one_hot,
)
from torch.testing import assert_close

from sawtk.algorithms import remixmatch


def test_remixmatch_loss_matches_the_reference(tmp_path, monkeypatch):
    monkeypatch.setattr(remixmatch, "apply_mixup", apply_fixed_mixup)
    algorithm, batch = build_algorithm_and_batch(tmp_path, "ReMixMatch", ramp_until=0.5)

    def compute_expected_loss(network):
        probs = predict_probs(network, batch)
        pseudo_labels = sharpen_probs(probs * algorithm.info.prior / probs.mean(0), 0.5)
        inputs, targets = apply_fixed_mixup(
            [batch[view_name] for view_name in ("labeled", "weak", "strong", "strong2")],
            [to_one_hot(batch["labels"]), *[pseudo_labels] * 3],
        )
        torch.manual_seed(0)
        rotation_labels = torch.randint(4, (12,))
        rotated_inputs = torch.stack(list(map(torch.rot90, batch["strong"], rotation_labels.tolist())))
        rotation_logits = algorithm.rotation_head(network.encoder(rotated_inputs))
        return (
            compute_cross_entropy(network(inputs[:8]), targets[:8], LABELED_WEIGHTS)
            + 0.2 * 1.5 * compute_cross_entropy(network(inputs[8:]), targets[8:], UNLABELED_WEIGHTS)
            + 0.2 * 0.5 * compute_cross_entropy(network(batch["strong"]), pseudo_labels)
            + 0.5 * compute_cross_entropy(rotation_logits, to_one_hot(rotation_labels))
        )

    assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss)


def test_split_batches_forwards_six_batches_with_gradient(tmp_path):
    algorithm, batch = build_algorithm_and_batch(tmp_path, "ReMixMatch", split_batches=True)
    batch_sizes = []
    algorithm.network.encoder.register_forward_hook(
        lambda _module, _inputs, features: batch_sizes.extend([len(features)] * features.requires_grad)
    )
    algorithm(batch)
    assert batch_sizes == [8, 12, 12, 12, 12, 12]


def test_split_batches_preserves_the_loss_without_batch_norm(tmp_path):
    losses = []
    for split_batches in (False, True):
        algorithm, batch = build_algorithm_and_batch(tmp_path, "ReMixMatch", split_batches=split_batches, ramp_until=0)
        torch.manual_seed(0)
        losses.append(algorithm(batch))
    assert_close(*losses)
