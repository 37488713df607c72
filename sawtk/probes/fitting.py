"""Fits a probe on the splits of a dataset."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.calibration.unknown_fitting import MAX_POOL_REFERENCES, fit_detector, split_samples
from sawtk.datasets import Splits
from sawtk.datasets.folds import get_group_ids, sample_pool, withhold_rows
from sawtk.errors import SawtkError
from sawtk.probes.probe import LabeledFeatures, Probe, fit_probe
from sawtk.probes.self_training import train_on_pool

MAX_POOL_SIZE = 4000
"""Self-training uses a sample of a larger pool, since its cost grows with the square of the pool's size."""


@torch.no_grad()
def fit_split_probe(
    splits: Splits, read_features: Callable[[np.ndarray], Tensor], block_sizes: Sequence[int], use_pool: bool
) -> Probe:
    """Return a probe for `splits.labeled`, and with `use_pool` also for the unlabeled images that resemble them.

    Args:
        read_features: Returns the features `[N, D]` of the given rows.
    """
    labeled = splits.labeled
    features = read_features(labeled.rows).float()
    if not (is_finite := features.isfinite().all(1)).all():
        row = int(labeled.rows[int(is_finite.int().argmin())])
        raise SawtkError(
            f"The backbone's features of {splits.names[row] if splits.names else f'image {row}'} are not finite. "
            "Check the backbone's weights, mean and std."
        )
    labels = torch.from_numpy(labeled.labels).to(features.device)
    data = LabeledFeatures(features, labels, get_group_ids(labeled, splits.groups), len(splits.classes))
    probe = fit_probe(data, block_sizes)
    if use_pool and len(splits.unlabeled):
        splits = dataclasses.replace(splits, unlabeled=sample_pool(splits, MAX_POOL_SIZE))
        splits = withhold_rows(splits, find_unknown_rows(probe, splits, read_features, block_sizes[0]))
        if len(splits.unlabeled):
            return train_on_pool(probe, data, read_features(splits.unlabeled.rows))
    return probe


@torch.no_grad()
def find_unknown_rows(
    probe: Probe, splits: Splits, read_features: Callable[[np.ndarray], Tensor], width: int
) -> np.ndarray:
    """Return the rows of `splits.unlabeled` that seem to be of no class, by the first `width` of their features."""
    parts = [splits.labeled, sample_pool(splits, MAX_POOL_REFERENCES)]
    features = read_features((parts[0] + parts[1]).rows).float()
    labeled_samples, pool_samples = split_samples(splits, parts, features[:, :width], probe(features))
    detector = fit_detector(labeled_samples, torch.from_numpy(splits.labeled.labels), pool_samples).detector
    rows = splits.unlabeled.rows
    if detector is None or not len(rows):
        return rows[:0]
    detector.to(features.device)
    batches = (read_features(batch).float() for batch in np.split(rows, range(MAX_POOL_SIZE, len(rows), MAX_POOL_SIZE)))
    scores = torch.cat([detector(batch, probe(batch)) for batch in batches])
    return rows[(scores >= UNKNOWN_THRESHOLD).cpu().numpy()]
