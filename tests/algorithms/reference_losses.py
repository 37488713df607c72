"""Loop-based reference implementations of loss formulas, and the fixtures that they are compared on."""

import copy

import torch
import toy
from torch.nn import functional as F
from torch.testing import assert_close

LABELED_WEIGHTS = torch.tensor([0.5, 1.5, 0.7, 1.3])
UNLABELED_WEIGHTS = torch.tensor([2.0, 0.2, 1.0, 0.8])
WEAK_PROBS = torch.tensor([[0.97, 0.01, 0.01, 0.01], [0.5, 0.3, 0.1, 0.1], [0.3, 0.4, 0.2, 0.1]])


def build_algorithm_and_batch(work_dir, type_name, **options):
    """Return a deterministic algorithm with confident predictions and non-uniform class weights, at progress 0.1."""
    overrides = {"model": dict(type=type_name, backbone=dict(noisy=False), **options)}
    runner, batch = toy.build_runner_and_batch(work_dir, overrides)
    algorithm = runner.model
    algorithm.network.heads["main"].weight.data *= 12
    algorithm.labeled_weights.copy_(LABELED_WEIGHTS)
    algorithm.unlabeled_weights.copy_(UNLABELED_WEIGHTS)
    algorithm.progress.fill_(0.1)
    return algorithm, batch


def create_step(algorithm, indices=(0, 1, 2)):
    return algorithm.create_step_context({"indices": torch.tensor(indices)})


def compute_cross_entropy(logits, targets, weights=(1, 1, 1, 1), mask=None):
    total_loss = 0
    for index, (row, target) in enumerate(zip(logits, targets, strict=True)):
        log_probs = row - row.exp().sum().log()
        row_loss = -sum(w * q * log_p for w, q, log_p in zip(weights, target, log_probs, strict=True))
        total_loss += row_loss if mask is None else mask[index] * row_loss
    return total_loss / len(logits)


def compute_squared_error(logits, targets):
    rows = zip(logits, targets, strict=True)
    errors = [UNLABELED_WEIGHTS[k] * (z.softmax(0)[k] - q[k]) ** 2 for z, q in rows for k in range(4)]
    return sum(errors) / len(errors)


def compute_supervised_loss(network, batch):
    return compute_cross_entropy(network(batch["labeled"]), to_one_hot(batch["labels"]), LABELED_WEIGHTS)


def to_one_hot(labels):
    return torch.eye(4)[labels]


def sharpen_probs(probs, temperature):
    return F.normalize(probs ** (1 / temperature), p=1)


def predict_probs(network, batch, view_name="weak"):
    return network(batch[view_name]).softmax(1).detach()


def compute_median_confidence(algorithm, batch):
    return float(predict_probs(algorithm.network, batch).amax(1).quantile(0.5))


def apply_fixed_mixup(inputs, targets, alpha=None):
    return tuple(0.8 * rows + 0.2 * rows.flip(0) for rows in (torch.cat(inputs).float(), torch.cat(targets)))


def assert_loss_and_gradients_match(algorithm, batch, compute_expected_loss):
    """Compare `algorithm(batch)` with `compute_expected_loss(network)`, on a copy of the algorithm's network."""
    reference_network = copy.deepcopy(algorithm.network)
    torch.manual_seed(0)
    actual_loss = algorithm(batch)
    expected_loss = compute_expected_loss(reference_network)
    assert_close(actual_loss, expected_loss)
    actual_gradients = torch.autograd.grad(actual_loss, list(algorithm.network.parameters()))
    expected_gradients = torch.autograd.grad(expected_loss, list(reference_network.parameters()))
    assert_close(actual_gradients, expected_gradients, rtol=1e-3, atol=1e-4)
