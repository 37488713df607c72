"""A seeded bootstrap over groups for the mean of a bounded value in each class.

It is the Bayesian bootstrap: a replicate gives each group an exponential weight, so it contains every class.
"""

import numpy as np

COVERAGE = 0.95
REPLICATE_COUNT = 2000
MAX_BLOCKS = 2048
"""More groups than this are merged into this many random blocks, which leaves the expected variance unchanged."""


class GroupBootstrap:
    """The replicates of the mean of `values` `[N]` in each of the K distinct `labels` `[N]`, in ascending order.

    A plain bootstrap gives 3 correct images of 3 an interval of zero width. So each end of an interval is computed
    with one more group, whose value is that end of `value_range`. For a proportion of independent images, that is
    the Clopper-Pearson interval. With positive `sample_weights` `[N]`, the means are weighted.

    Attributes:
        means: `[K]`.
        replicates: `[B, K]`.
        extra_weights: `[B, K]`, the fraction of its class's weight that the additional group has.
    """

    def __init__(
        self,
        values: np.ndarray,
        labels: np.ndarray,
        group_ids: np.ndarray,
        seed: int,
        value_range: tuple[float, float] = (0, 1),
        sample_weights: np.ndarray | None = None,
    ) -> None:
        sample_weights = np.ones(len(values)) if sample_weights is None else sample_weights
        self._rng = np.random.default_rng(seed)
        self.value_range = value_range
        labels = np.unique(labels, return_inverse=True)[1]
        group_ids = np.unique(group_ids, return_inverse=True)[1]
        block_ids = _assign_blocks(labels, group_ids, self._rng)
        shape = (block_ids.max() + 1, labels.max() + 1)
        flat_indices = block_ids * shape[1] + labels
        sums = np.bincount(flat_indices, values * sample_weights, shape[0] * shape[1]).reshape(shape)
        counts = np.bincount(flat_indices, sample_weights, shape[0] * shape[1]).reshape(shape)
        weights = self._rng.standard_exponential((REPLICATE_COUNT, shape[0]))
        self.means = sums.sum(0) / counts.sum(0)
        self.replicates = (weights @ sums) / (weights @ counts)
        self._group_counts = _count_effective_groups(labels, group_ids, sample_weights)
        self.extra_weights = self._rng.beta(1, self._group_counts, self.replicates.shape)

    def add_extra_group(self, replicates: np.ndarray, value: float) -> np.ndarray:
        """Return `replicates` `[B, K]` with an additional group of `value` in each class."""
        return replicates + self.extra_weights * (value - replicates)

    def compute_class_intervals(self) -> np.ndarray:
        """Return the interval of each class's mean, `[K, 2]`."""
        return compute_interval(*(self.add_extra_group(self.replicates, value) for value in self.value_range)).T

    def compute_mean_interval(self) -> np.ndarray:
        """Return the interval `[2]` of the unweighted mean over the classes."""
        noise = self.sample_missing_noise()
        ends = [
            average_with_largest_shift(self.replicates, self.add_extra_group(self.replicates, value)) + noise
            for value in self.value_range
        ]
        return compute_interval(*ends).clip(*self.value_range)

    def sample_missing_noise(self) -> np.ndarray:
        """Return noise `[B]` with the variance that the mean of `replicates` over the classes lacks.

        The bootstrap of n groups has (n - 1) / (n + 1) of the variance. The additional group compensates for that in
        one class only. Classes of about one group get the variance among the means of such classes.
        """
        is_single = self._group_counts < 1.5
        variances = 2 * self.replicates.var(0) / np.maximum(self._group_counts - 1, 0.5)
        variances[is_single] = np.var([*self.means[is_single], *self.value_range])
        variance = variances.sum() - variances.max()
        return self._rng.normal(0, np.sqrt(variance) / len(variances), REPLICATE_COUNT)


def average_with_largest_shift(replicates: np.ndarray, shifted_replicates: np.ndarray) -> np.ndarray:
    """Return the mean `[B]` over the classes, of which only the one that moves most takes its shifted values."""
    shifts = shifted_replicates - replicates
    return replicates.mean(1) + shifts[:, np.abs(shifts.mean(0)).argmax()] / replicates.shape[1]


def compute_interval(lower_replicates: np.ndarray, upper_replicates: np.ndarray) -> np.ndarray:
    tail = (1 - COVERAGE) / 2
    return np.array([np.quantile(lower_replicates, tail, axis=0), np.quantile(upper_replicates, 1 - tail, axis=0)])


def _assign_blocks(labels: np.ndarray, group_ids: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return each image's block `[N]`. The groups of a rare class are in different blocks."""
    class_ranks = np.bincount(labels).argsort(kind="stable").argsort()
    rarest_ranks = np.full(group_ids.max() + 1, len(class_ranks))
    np.minimum.at(rarest_ranks, group_ids, class_ranks[labels])
    group_order = np.lexsort((rng.random(len(rarest_ranks)), rarest_ranks))
    return group_order.argsort()[group_ids] % MAX_BLOCKS


def _count_effective_groups(labels: np.ndarray, group_ids: np.ndarray, sample_weights: np.ndarray) -> np.ndarray:
    """Return Kish's effective number of groups `[K]` in each class, which is their number if their sizes are equal."""
    num_classes = labels.max() + 1
    pair_ids, pair_indices = np.unique(group_ids * num_classes + labels, return_inverse=True)
    sizes = np.bincount(pair_indices, sample_weights)
    return np.bincount(labels, sample_weights) ** 2 / np.bincount(pair_ids % num_classes, sizes**2)
