"""Features in memory, by dataset row, and the probes that are fitted on them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from sawtk.datasets import Splits
from sawtk.probes.fitting import fit_split_probe
from sawtk.probes.probe import Probe


@dataclass(frozen=True)
class FeatureTable:
    """The `features` `[N, D]` of the sorted `rows` `[N]`. `block_sizes` sum to D.

    If `load_features` is given, `select` calls it for a request that includes other rows.
    """

    rows: np.ndarray
    features: Tensor
    block_sizes: list[int]
    load_features: Callable[[np.ndarray], Tensor] | None = None

    def select(self, rows: np.ndarray) -> Tensor:
        if self.load_features and not np.isin(rows, self.rows).all():
            return self.load_features(rows)
        return self.features[torch.from_numpy(np.searchsorted(self.rows, rows)).to(self.features.device)]

    def select_output(self, rows: np.ndarray) -> Tensor:
        """Return the first block, which is the output of the first backbone."""
        return FeatureTable(self.rows, self.features[:, : self.block_sizes[0]], self.block_sizes[:1]).select(rows)

    def fit_probe(self, splits: Splits, use_pool: bool = False) -> Probe:
        """Return the probe that ProbeHook would fit on `splits`."""
        return fit_split_probe(splits, self.select, self.block_sizes, use_pool)
