"""Estimates the class fractions of unlabeled images from a classifier's probabilities.

The pool's mean probabilities equal `fractions @ confusion` plus noise, where row k of the soft confusion matrix is the
mean probability vector of class k. The noise comes from the finite samples of held-out and of unlabeled images.
This assumes that each class looks the same in both sets, and nothing about how their class fractions relate.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from sawtk.calibration.simplex_regression import regress_on_simplex
from sawtk.calibration.state import HeldOutPredictions
from sawtk.datasets.folds import sample_stratified
from sawtk.errors import SawtkError
from sawtk.stats import normalize, one_hot

INTERVAL_LEVEL = 0.9
IMPLIED_WEIGHT = 50.0
"""The weight, in held-out images per class, of the confusion matrix that calibrated probabilities imply."""
ANCHOR_WEIGHT = 0.1
"""The weight, in images, of a one-hot row per class, which defines the confusion of a class that no image resembles."""
REFERENCE_SAMPLE_SIZE = 3000
"""The number of unlabeled images from which the implied confusion matrix is computed."""
MAX_REFINED_CLASSES = 500
"""The implied matrix and the noise depend on the fractions. Up to this many classes, a second pass refines them."""


class PriorEstimate(NamedTuple):
    """The positive class `fractions` `[K]`, which sum to 1, and the bounds `[K]` of their 90% intervals."""

    fractions: Tensor
    lower: Tensor
    upper: Tensor


def estimate_prior(probabilities: Tensor, held_out: HeldOutPredictions) -> PriorEstimate:
    """Estimate the class fractions among images of known classes, from their balanced `probabilities` `[N, K]`.

    The intervals are for these N images, which are taken to be independent. The result is deterministic.
    """
    pool_size, num_classes = probabilities.shape
    if not pool_size:
        zeros = probabilities.new_zeros(num_classes)
        return PriorEstimate(zeros + 1 / num_classes, zeros, zeros + 1)
    pool = probabilities.detach().cpu()
    pool_mean = normalize(torch.stack([chunk.double().sum(0) for chunk in pool.split(1024)]).sum(0))
    held_out = HeldOutPredictions(*(tensor.detach().cpu() for tensor in held_out))
    if not (pool_mean.isfinite().all() and held_out.probabilities.isfinite().all()):
        raise SawtkError("The model's probabilities are not finite, so no prior can be estimated. Train it again.")
    model = _ConfusionModel(pool, held_out)
    fractions = normalize(pool_size * pool_mean + 1)
    variances = torch.zeros_like(fractions)
    for _ in range(2 if num_classes <= MAX_REFINED_CLASSES else 1):
        confusion, covariance = model.compute_moments(fractions, variances)
        marginals = regress_on_simplex(confusion, pool_mean, covariance)
        means, variances = marginals.compute_moments()
        fractions = normalize(means)
    # Rounding to whole images lets an interval reach 0 and 1.
    lower, upper = (
        (pool_size * marginals.compute_quantiles(level)).round() / pool_size
        for level in ((1 - INTERVAL_LEVEL) / 2, (1 + INTERVAL_LEVEL) / 2)
    )
    values = fractions, lower.minimum(fractions), upper.maximum(fractions)
    return PriorEstimate(*(tensor.to(probabilities.device, torch.float32) for tensor in values))


class _ConfusionModel:
    """Represents each class's distribution of probability vectors by weights on shared `rows`.

    The rows are the held-out images, a sample of the pool and the one-hot anchors. A held-out image counts fully
    toward its label. Every row also counts toward each class in proportion to its posterior probability.
    """

    def __init__(self, pool: Tensor, held_out: HeldOutPredictions) -> None:
        self.pool_size, num_classes = pool.shape
        # The implied matrix lowers the uncertainty by this many images per class. A small count overstates the noise
        # where many classes have hardly any held-out images, which shrinks the fractions toward uniform.
        self.implied_count = min(2 + num_classes / 10, IMPLIED_WEIGHT)
        self.labels = held_out.labels.long()
        self.group_indices = held_out.group_ids.unique(return_inverse=True)[1]
        self.targets = one_hot(self.labels, num_classes).double()
        predictions = pool.argmax(1)
        indices = torch.from_numpy(sample_stratified(predictions.numpy(), REFERENCE_SAMPLE_SIZE))
        strata = predictions[indices]
        sample_weights = predictions.bincount()[strata] / strata.bincount()[strata]
        self.rows = normalize(torch.cat([held_out.probabilities, pool[indices], torch.eye(num_classes)]).double())
        self.row_weights = torch.cat(
            [torch.ones(len(self.labels)), sample_weights, torch.full((num_classes,), ANCHOR_WEIGHT)]
        )

    def compute_moments(self, fractions: Tensor, variances: Tensor) -> tuple[Tensor, Tensor]:
        """Return the confusion matrix and the noise covariance, both `[K, K]`, given the fractions' moments `[K]`."""
        counts = self.targets.sum(0)
        weights = normalize(self.rows * (self.pool_size * fractions + counts)) * self.row_weights[:, None]
        weights *= IMPLIED_WEIGHT / weights.sum(0)
        weights[: len(self.targets)] += self.targets
        weights /= counts + IMPLIED_WEIGHT
        confusion = weights.T @ self.rows
        design_effect = self._compute_design_effect(confusion, fractions / (counts + self.implied_count))
        # The covariance is the sum of the within-class covariances, each multiplied by its factor.
        effective_counts = counts / design_effect + self.implied_count
        factors = fractions / self.pool_size + (fractions.square() + variances) / effective_counts
        return confusion, (self.rows.T * (weights @ factors)) @ self.rows - (confusion.T * factors) @ confusion

    def _compute_design_effect(self, confusion: Tensor, class_weights: Tensor) -> float:
        """Return the factor, at least 1, by which correlation within groups raises the held-out sample's variance."""
        residuals = (self.rows[: len(self.labels)] - confusion[self.labels]) * class_weights[self.labels, None]
        group_sums = torch.zeros_like(residuals).index_add(0, self.group_indices, residuals)
        return float((group_sums.square().sum() / residuals.square().sum()).nan_to_num(1).clamp(min=1))
