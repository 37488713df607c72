"""Turns regression outputs into logits under a uniform class prior, from outputs on held-out images."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from sawtk.datasets.folds import assign_folds
from sawtk.probes.head import LinearHead

MIN_CALIBRATION_COUNT = 30
"""With fewer held-out images, only the scale of the outputs is fitted."""
COVARIANCE_SHRINKAGE = 0.3
BIAS_ITERATIONS = 50
MAX_OVERFITTED_CLASS_SIZE = 30
"""With fewer images per class the corrections overfit, so the final scale is fitted on folds of them."""
_FOLD_COUNT = 5
_MAX_CROSS_FITTED_COUNT = 1000


def compute_balanced_weights(labels: Tensor) -> Tensor:
    """Return weights `[N]` with mean 1, whose sum is the same for every class."""
    weights = 1 / torch.bincount(labels)[labels]
    return weights / weights.mean()


def fit_scale(outputs: Tensor, labels: Tensor, max_scale: float = 60.0) -> tuple[float, float]:
    """Return the factor of `outputs`, `[N, K]`, with the lowest balanced cross-entropy, and that cross-entropy.

    The labels are smoothed by one image in N + 1, so that separable classes do not get a probability of 1.
    """
    weights = compute_balanced_weights(labels)
    scales = max_scale * 1.2 ** -torch.arange(24.0)
    losses = torch.stack(
        [
            nn.functional.cross_entropy(
                scale * outputs, labels, reduction="none", label_smoothing=1 / (len(labels) + 1)
            )
            @ weights
            for scale in scales.tolist()
        ]
    )
    return float(scales[int(losses.argmin())]), float(losses.min()) / len(labels)


def fit_calibration(outputs: Tensor, labels: Tensor) -> LinearHead:
    """Return a map from `outputs`, `[N, K]`, to balanced logits."""
    calibration = _fit_corrections(outputs, labels)
    if len(labels) < MIN_CALIBRATION_COUNT:
        return calibration
    logits = calibration(outputs)
    if len(labels) < MAX_OVERFITTED_CLASS_SIZE * outputs.shape[1]:
        label_ids = labels.unique(return_inverse=True)[1].cpu().numpy()
        fold_ids = torch.from_numpy(assign_folds(label_ids, np.arange(len(labels)), _FOLD_COUNT, 0)).to(labels.device)
        fold_count = min(_FOLD_COUNT, math.ceil(_FOLD_COUNT * _MAX_CROSS_FITTED_COUNT / len(labels)))
        for fold_id in range(fold_count):
            is_held_out = fold_ids == fold_id
            logits[is_held_out] = _fit_corrections(outputs[~is_held_out], labels[~is_held_out])(outputs[is_held_out])
        logits, labels = logits[fold_ids < fold_count], labels[fold_ids < fold_count]
    return calibration.scale(fit_scale(logits, labels, max_scale=2.0)[0])


def _fit_corrections(outputs: Tensor, labels: Tensor) -> LinearHead:
    """Return `fit_calibration`'s map, before its final scale.

    Ridge regression shrinks the outputs of rare classes, and of classes that lie between others. Two corrections are
    averaged: a bias that gives each class the same mean probability, and linear discriminant analysis of the outputs.
    """
    num_classes = outputs.shape[1]
    identity = torch.eye(num_classes, device=outputs.device)
    scaling = LinearHead(identity, identity.new_zeros(num_classes)).scale(fit_scale(outputs, labels)[0])
    if len(labels) < MIN_CALIBRATION_COUNT:
        return scaling
    outputs, labels = _impute_unscored_classes(outputs, labels)
    weights = compute_balanced_weights(labels) / len(labels)
    bias = scaling.bias.clone()
    logits = scaling(outputs)
    for _ in range(BIAS_ITERATIONS):
        bias -= (num_classes * weights @ (logits + bias).softmax(1)).clamp(min=1e-6).log()
    return scaling._replace(bias=bias).interpolate(_fit_discriminant(outputs, labels, weights))


def _impute_unscored_classes(outputs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """Add a row for each class without one, with the mean output of a true class and that of the other classes."""
    num_classes = outputs.shape[1]
    (missing_labels,) = torch.where(torch.bincount(labels, minlength=num_classes) == 0)
    true_output = outputs.gather(1, labels[:, None]).mean()
    other_output = (outputs.sum(1).mean() - true_output) / (num_classes - 1)
    rows = torch.where(nn.functional.one_hot(missing_labels, num_classes).bool(), true_output, other_output)
    return torch.cat([outputs, rows]), torch.cat([labels, missing_labels])


def _fit_discriminant(outputs: Tensor, labels: Tensor, weights: Tensor) -> LinearHead:
    """Return the log-likelihoods of Gaussian classes with a shared covariance. `weights` are balanced and sum to 1."""
    num_classes = outputs.shape[1]
    means = outputs.new_zeros(num_classes, num_classes).index_add(0, labels, num_classes * weights[:, None] * outputs)
    residuals = outputs - means[labels]
    covariance = (weights[:, None] * residuals).T @ residuals
    covariance.diagonal().add_(COVARIANCE_SHRINKAGE * covariance.trace() / num_classes + 1e-2 / num_classes**2)
    weight = torch.linalg.solve(covariance, means.T).T
    return LinearHead(weight, -(weight * means).sum(1) / 2)
