"""Fits an `UnknownDetector` without any labeled image of an unknown class.

Each statistic is standardized on known images, and unknown ones are modeled as a shifted normal distribution.
"""

import dataclasses
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sawtk.calibration.unknown import (
    MASKED_SIMILARITY,
    NEIGHBOR_COUNT,
    UnknownDetector,
    compute_density_ratios,
    compute_distances,
)
from sawtk.datasets import Split, Splits
from sawtk.datasets.folds import get_group_ids, sample_stratified
from sawtk.stats import safe_log

MIN_LABELED_COUNT = 10
MIN_POOL_COUNT = 40
MAX_LABELED_REFERENCES = 2048
MAX_POOL_REFERENCES = 1024
BASE_ODDS = 0.01
"""The prior odds of an unknown image of a kind that the pool does not show."""
BASE_SHIFT = 2.5
"""The standard deviations by which such an image's distance exceeds that of a known one."""
CHANCE_FRACTION = 0.03
"""The fraction of unknown images that the mixture finds in a pool without any."""
ODDS_FACTOR = 2.0
"""The mixture finds about half of the images of unknown classes that resemble known ones."""
KERNEL_SHARPNESS = 2.0
"""A nearest neighbor's kernel weight is e to this power times that of an average image."""
_BATCH_SIZE = 4096
_MIN_SPREAD = 1e-4
_NORMAL_90TH_PERCENTILE = 1.2816


@dataclass(frozen=True)
class Samples:
    """The `features` `[N, C]` of N images, their balanced class `probabilities` `[N, K]`, and `group_ids` `[N]`."""

    features: Tensor
    probabilities: Tensor
    group_ids: Tensor

    def __len__(self) -> int:
        return len(self.features)

    def __getitem__(self, index: Tensor | slice) -> "Samples":
        return Samples(self.features[index], self.probabilities[index], self.group_ids[index])

    def compute_similarities(self, references: "Samples") -> Tensor:
        """Return the cosines `[N, R]`, with those within a group masked, since a new image has a new group."""
        similarities = nn.functional.normalize(self.features) @ nn.functional.normalize(references.features).T
        return similarities.masked_fill(self.group_ids[:, None] == references.group_ids, MASKED_SIMILARITY)


def split_samples(splits: Splits, parts: list[Split], features: Tensor, logits: Tensor) -> list[Samples]:
    """Return the samples of each of `parts`, given the `features` and `logits` of their concatenation."""
    group_ids = torch.from_numpy(get_group_ids(sum(parts[1:], parts[0]), splits.groups))
    samples = Samples(features.cpu(), logits.softmax(1).cpu(), group_ids)
    ends = itertools.accumulate(map(len, parts))
    return [samples[end - len(part) : end] for part, end in zip(parts, ends, strict=True)]


class DetectorFit(NamedTuple):
    """A `detector`, which is None if the labeled images are too few, and the group IDs `[R]` of its labeled images."""

    detector: UnknownDetector | None
    reference_group_ids: Tensor

    def score_held_out(self, samples: Samples) -> Tensor:
        """Return the unknown scores `[N]` that `samples` would have if no image of their group were labeled."""
        if self.detector is None:
            return torch.zeros(len(samples))
        batches = (samples[indices] for indices in torch.arange(len(samples)).split(_BATCH_SIZE))
        scores = []
        for batch in batches:
            is_excluded = batch.group_ids[:, None] == self.reference_group_ids
            scores.append(self.detector(batch.features, safe_log(batch.probabilities), is_excluded))
        return torch.cat(scores)


def fit_detector(labeled: Samples, labels: Tensor, pool: Samples, known: Samples | None = None) -> DetectorFit:
    """Fit a detector.

    Args:
        pool: A random sample of at most `MAX_POOL_REFERENCES` unlabeled images.
        known: Other images of known classes. Pass them if the backbone was trained on `labeled`, whose distances are
            then smaller than those of new images.
    """
    if len(labeled) < MIN_LABELED_COUNT:
        return DetectorFit(None, labeled.group_ids)
    indices = torch.from_numpy(sample_stratified(labels.numpy(), MAX_LABELED_REFERENCES))
    labeled, labels = labeled[indices], labels[indices]
    if len(labeled) - labeled.group_ids.unique(return_counts=True)[1].max() < NEIGHBOR_COUNT:  # Nearly one group.
        labeled = dataclasses.replace(labeled, group_ids=-1 - torch.arange(len(labeled)))
    # A class with fewer images than `NEIGHBOR_COUNT` repeats them, or all its new images would seem distant.
    repeats = (NEIGHBOR_COUNT / labels.bincount()[labels]).ceil().long()
    references = labeled[torch.arange(len(labeled)).repeat_interleave(repeats)]
    similarities = labeled.compute_similarities(references)
    distances = compute_distances(known.compute_similarities(references) if known else similarities)
    center, spread = _compute_center_and_spread(distances)
    spread = max(spread, center / 10) * math.sqrt(1 + MIN_LABELED_COUNT / len(distances))
    is_valid = similarities > MASKED_SIMILARITY
    is_same_class = is_valid & (labels[:, None] == labels.repeat_interleave(repeats))
    state = {
        "labeled": nn.functional.normalize(references.features),
        "distance_line": _build_line(BASE_ODDS, BASE_SHIFT, center, spread),
        "class_similarity": similarities[is_same_class if is_same_class.any() else is_valid].quantile(0.25),
    }
    if known is None and len(pool) >= MIN_POOL_COUNT and len(labels) > len(labels.unique()):
        sharpness = KERNEL_SHARPNESS / max(1 - center - float(similarities[is_valid].mean()), 10 * _MIN_SPREAD)
        kernel = torch.tensor([sharpness, similarities.amax(1).quantile(0.75)])
        state |= _fit_pool_term(labeled, labels, references, pool, kernel)
    return DetectorFit(UnknownDetector(**state), references.group_ids)


def _fit_pool_term(
    labeled: Samples, labels: Tensor, references: Samples, pool: Samples, kernel: Tensor
) -> dict[str, Tensor]:
    """Return the detector's arguments for the pool, or none if the pool seems to hold only known classes."""
    if len(pool.group_ids.unique()) < 2:
        return {}
    labeled_ratios, pool_ratios = (
        compute_density_ratios(samples.compute_similarities(references), samples.compute_similarities(pool), kernel)
        for samples in (labeled, pool)
    )
    counts = labels.bincount().float()
    class_ratios = _estimate_class_means(labeled_ratios, labels, counts)
    pool_counts = pool.probabilities.argmax(1).bincount(minlength=len(counts))
    center, spread = _compute_center_and_spread(
        labeled_ratios - labeled.probabilities @ class_ratios, ((pool_counts + 1) / counts)[labels]
    )
    fraction, shift = _fit_mixture((pool_ratios - pool.probabilities @ class_ratios - center) / spread)
    if fraction <= CHANCE_FRACTION:
        return {}
    return {
        "pool": nn.functional.normalize(pool.features),
        "kernel": kernel,
        "class_ratios": class_ratios,
        "ratio_line": _build_line(ODDS_FACTOR * (fraction - CHANCE_FRACTION) / (1 - fraction), shift, center, spread),
    }


def _estimate_class_means(values: Tensor, labels: Tensor, counts: Tensor) -> Tensor:
    """Return each class's mean of `values`, shrunk by empirical Bayes toward a linear trend in log(`counts`)."""
    means = torch.zeros_like(counts).index_add(0, labels, values) / counts
    noise_variances = (values - means[labels]).square().sum() / (len(labels) - len(counts)) / counts
    design = torch.stack([torch.ones_like(counts), counts.log()], 1)
    trend = design @ torch.linalg.pinv(design * counts.sqrt()[:, None]) @ (means * counts.sqrt())
    class_variance = ((means - trend).square() - noise_variances).mean().clamp(min=1e-12)
    return trend.lerp(means, class_variance / (class_variance + noise_variances))


def _compute_center_and_spread(values: Tensor, weights: Tensor | None = None) -> tuple[float, float]:
    """Return the median, and the standard deviation of a normal distribution with the same 90th percentile."""
    values, order = values.sort()
    cumulative_weights = (torch.ones_like(values) if weights is None else weights[order]).cumsum(0)
    median, upper = values[torch.searchsorted(cumulative_weights, torch.tensor([0.5, 0.9]) * cumulative_weights[-1])]
    return float(median), max(float(upper - median) / _NORMAL_90TH_PERCENTILE, _MIN_SPREAD)


def _fit_mixture(scores: Tensor) -> tuple[float, float]:
    """Return the most likely fraction and shift of `scores` ~ (1 - fraction) N(0, 1) + fraction N(shift, 1)."""
    grid = torch.cartesian_prod(torch.linspace(0, 0.8, 41), torch.tensor([1.5, 2, 2.5, 3, 4, 5, 6]))
    fractions, shifts = grid.T[..., None]
    log_ratios = shifts * scores.clamp(max=float(shifts.max())) - shifts**2 / 2
    fraction, shift = grid[torch.logaddexp((1 - fractions).log(), fractions.log() + log_ratios).sum(1).argmax()]
    return float(fraction), float(shift)


def _build_line(prior_odds: float, shift: float, center: float, spread: float) -> Tensor:
    """Return the slope and intercept of the log odds of N(`shift`, 1) against N(0, 1), in unstandardized units."""
    return torch.tensor([shift / spread, math.log(prior_odds) - shift * center / spread - shift**2 / 2])
