"""Fits a linear head on constant features without gradient steps. It tunes itself on folds of its training images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from sawtk.datasets.folds import NO_FOLD, assign_folds, sample_stratified
from sawtk.probes.calibration import compute_balanced_weights, fit_calibration, fit_scale
from sawtk.probes.head import LinearHead
from sawtk.probes.ridge import RidgeSystem

PENALTY = 0.7
"""Relative to features whose mean squared distance from their center is 1."""
FOLD_COUNT = 5
BLOCK_SAMPLE_SIZE = 500
"""The number of images on which the blocks are scored."""
BLOCK_SHARPNESS = 15.0
"""A block's weight falls by a factor of e for each 1 / `BLOCK_SHARPNESS` by which its loss exceeds the best one."""
MIN_BLOCK_WEIGHT = 0.02
"""Relative to the largest weight. Blocks below it are not read."""
_DEFAULT_SCALE = 8.0
"""The factor from regression outputs to logits, if no image can be held out to fit it."""


@dataclass(frozen=True)
class LabeledFeatures:
    """`features` `[N, D]`, with `labels` and `group_ids`, both `[N]`. Every one of `num_classes` has a row."""

    features: Tensor
    labels: Tensor
    group_ids: np.ndarray
    num_classes: int

    def select_rows(self, rows: np.ndarray) -> "LabeledFeatures":
        indices = torch.from_numpy(rows).to(self.labels.device)
        return LabeledFeatures(self.features[indices], self.labels[indices], self.group_ids[rows], self.num_classes)

    def build_system(self, features: Tensor) -> RidgeSystem:
        """Return the class-balanced regression from `features`, `[N, any]`, onto the labels."""
        targets = nn.functional.one_hot(self.labels, self.num_classes).float()
        return RidgeSystem(features, targets, compute_balanced_weights(self.labels), PENALTY)


@dataclass(frozen=True)
class FeatureScaler:
    """Selects the `columns` of features `[N, width]`, subtracts `center` and multiplies by `factors`."""

    columns: Tensor
    center: Tensor
    factors: Tensor
    width: int

    def __call__(self, features: Tensor) -> Tensor:
        return (features[:, self.columns].float() - self.center) * self.factors

    def fold_into(self, head: LinearHead) -> LinearHead:
        """Return the head for unscaled features that equals `head` on scaled ones."""
        weight = head.weight * self.factors
        full_weight = weight.new_zeros(len(weight), self.width).index_copy(1, self.columns, weight)
        return LinearHead(full_weight, head.bias - weight @ self.center)


@dataclass(frozen=True)
class Probe:
    """A `head` on the output of `scaler`. `block_weights` sum to 1.

    `held_out_logits` `[N, K]` has each training image's, from the folds without it, or zeros if there is none.
    """

    scaler: FeatureScaler
    head: LinearHead
    block_weights: list[float]
    held_out_logits: Tensor

    def __call__(self, features: Tensor) -> Tensor:
        return self.head(self.scaler(features))

    def build_head(self) -> LinearHead:
        """Return the head for unscaled features."""
        return self.scaler.fold_into(self.head)


def fit_probe(data: LabeledFeatures, block_sizes: Sequence[int]) -> Probe:
    """Weight each block of features by its held-out loss, then fit and calibrate a ridge regression on all blocks."""
    center = data.features.mean(0)
    variances = (data.features - center).double().square().mean(0)
    factors = torch.cat([_compute_factors(block) for block in variances.split(list(block_sizes))]).float()
    block_weights = torch.ones(1)
    if len(block_sizes) > 1:
        sample = data.select_rows(sample_stratified(data.labels.cpu().numpy(), BLOCK_SAMPLE_SIZE))
        block_weights = _weigh_blocks(sample, ((sample.features - center) * factors).split(list(block_sizes), 1))
    column_weights = block_weights.repeat_interleave(torch.tensor(block_sizes)).to(center.device)
    (columns,) = torch.where(column_weights > 0)
    scaler = FeatureScaler(columns, center[columns], (factors * column_weights.sqrt())[columns], len(center))

    features = scaler(data.features)
    system = data.build_system(features)
    head = system.solve()
    held_out_logits = features.new_zeros(len(features), data.num_classes)
    if folds := _build_folds(data, repeat_count=2 if len(features) <= BLOCK_SAMPLE_SIZE else 1):
        outputs, labels = _predict_held_out(system, features, data.labels, folds)
        calibration = fit_calibration(outputs, labels)
        held_out_logits[torch.stack(folds).any(0)] = calibration(outputs)
        head = calibration.compose(head)
    else:
        head = head.scale(_DEFAULT_SCALE)
    return Probe(scaler, head, block_weights.tolist(), held_out_logits)


def _compute_factors(variances: Tensor) -> Tensor:
    """Return factors that nearly equalize a block's `variances`, and make their sum 1. A constant block gets zeros."""
    squared_factors = 1 / (variances + 0.1 * variances.mean())
    return (squared_factors / (variances @ squared_factors)).sqrt().nan_to_num(0, 0)


def _weigh_blocks(data: LabeledFeatures, blocks: Sequence[Tensor]) -> Tensor:
    if not (folds := _build_folds(data, repeat_count=1)):
        return torch.full((len(blocks),), 1 / len(blocks))
    losses = torch.tensor(
        [fit_scale(*_predict_held_out(data.build_system(block), block, data.labels, folds))[1] for block in blocks]
    )
    weights = (BLOCK_SHARPNESS * (1 - losses / losses.min())).exp()
    weights[weights < MIN_BLOCK_WEIGHT] = 0
    return weights / weights.sum()


def _build_folds(data: LabeledFeatures, repeat_count: int) -> list[Tensor]:
    """Return the held-out mask `[N]` of each fold. Groups are ignored if they allow no fold."""
    labels = data.labels.cpu().numpy()
    for group_ids in (np.unique(data.group_ids, return_inverse=True)[1], np.arange(len(labels))):
        partitions = [assign_folds(labels, group_ids, FOLD_COUNT, repeat) for repeat in range(repeat_count)]
        masks = [fold_ids == fold_id for fold_ids in partitions for fold_id in np.setdiff1d(fold_ids, NO_FOLD)]
        if masks:
            break
    return [torch.from_numpy(mask).to(data.labels.device) for mask in masks]


def _predict_held_out(
    system: RidgeSystem, features: Tensor, labels: Tensor, folds: list[Tensor]
) -> tuple[Tensor, Tensor]:
    """Return the mean held-out output and the label of each image that some fold holds out."""
    sums = features.new_zeros(len(labels), int(labels.max()) + 1)
    for is_held_out in folds:
        sums[is_held_out] += system.solve(is_held_out)(features[is_held_out])
    counts = torch.stack(folds).sum(0)
    return (sums / counts[:, None])[counts > 0], labels[counts > 0]
