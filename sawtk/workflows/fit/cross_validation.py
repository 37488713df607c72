"""Scores `fit`'s candidates on the same held-out images."""

import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from sawtk.datasets import Splits
from sawtk.datasets.folds import NO_PAIRS, assign_folds, exclude_from_pool, get_group_ids, hold_out_images
from sawtk.evaluation.comparison import UNSCORED, HeldOutScores, HeldOutSet
from sawtk.probes.calibration import fit_scale
from sawtk.randomness import derive_seed

NUM_FOLDS = 5
NUM_REPEATS = 2
MAX_PREDICTIONS = 1000
"""Folds are added until they hold out this many images in total."""
FoldPredictor = Callable[[Splits], Tensor]
"""Trains without `splits.val`, and returns the logits `[N, K]` of those images."""


class Fold(NamedTuple):
    """One training run per candidate. `is_held_out`, `[N]`, marks the images that the run is scored on."""

    repeat: int
    is_held_out: np.ndarray


class CrossValidator:
    """Scores each candidate on the same folds, which split no group.

    With validation images there is one fold, which holds them out. Otherwise there are up to `repeat_count` repeats of
    `NUM_FOLDS` folds of the labeled images.

    Args:
        pool_pairs: Rows of near-duplicates in the pool, as `exclude_from_pool` takes them.
    """

    def __init__(
        self, splits: Splits, seed: int, repeat_count: int = NUM_REPEATS, pool_pairs: np.ndarray = NO_PAIRS
    ) -> None:
        self.splits = splits
        self.pool_pairs = pool_pairs
        self.scored_split = split = splits.val if len(splits.val) else splits.labeled
        self.held_out = HeldOutSet(split.labels, get_group_ids(split, splits.groups))
        self.folds = [Fold(0, np.ones(len(split), bool))]
        if not len(splits.val):
            self.folds = _build_folds(self.held_out, seed, repeat_count)

    @property
    def rows(self) -> np.ndarray:
        """The rows of the labeled and validation images."""
        return (self.splits.labeled + self.splits.val).rows

    @property
    def first_repeat_folds(self) -> list[Fold]:
        return [fold for fold in self.folds if fold.repeat == 0]

    def has_pool(self) -> bool:
        """Return whether every fold has unlabeled images."""
        pools = (self._build_fold_splits(fold).unlabeled for fold in self.folds)
        return len(self.splits.unlabeled) > 0 and all(map(len, pools))

    def describe_folds(self, fold_count: int) -> str:
        if len(self.splits.val):
            return "the validation images"
        if fold_count == NUM_REPEATS * NUM_FOLDS:
            return f"{NUM_REPEATS} x {NUM_FOLDS} folds of the labels"
        return f"{fold_count} held-out fifth(s) of the labels"

    def score_candidate(self, predict_fold: FoldPredictor, title: str, fold_count: int | None = None) -> HeldOutScores:
        """Return the scores on the first `fold_count` folds. The default is all of them."""
        start_time = time.monotonic()
        folds = self.folds[:fold_count]
        labels = self.held_out.labels
        predictions = np.full((NUM_REPEATS, len(labels)), UNSCORED)
        losses = np.full(predictions.shape, np.nan)
        fold_logits = [
            predict_fold(self._build_fold_splits(fold)).float().cpu()
            for fold in tqdm(folds, title, unit="fold", leave=False, disable=None)
        ]
        mean_logits = torch.empty(0, len(self.splits.classes))
        if folds:
            columns = np.concatenate([np.flatnonzero(fold.is_held_out) for fold in folds])
            repeats = np.concatenate([np.full(fold.is_held_out.sum(), fold.repeat) for fold in folds])
            logits, targets = torch.cat(fold_logits), torch.from_numpy(labels[columns])
            # Candidates are compared at their best temperature, since only the probes calibrate themselves.
            scale, _ = fit_scale(logits, targets, max_scale=8.0)
            predictions[repeats, columns] = logits.argmax(1).numpy()
            losses[repeats, columns] = torch.nn.functional.cross_entropy(scale * logits, targets, reduction="none")
            _, indices, counts = torch.from_numpy(columns).unique(return_inverse=True, return_counts=True)
            mean_logits = torch.zeros(len(counts), logits.shape[1]).index_add(0, indices, logits) / counts[:, None]
        return HeldOutScores(predictions, losses, len(folds), time.monotonic() - start_time, mean_logits.numpy())

    def _build_fold_splits(self, fold: Fold) -> Splits:
        if len(self.splits.val):
            return exclude_from_pool(self.splits, self.pool_pairs)
        return hold_out_images(self.splits, fold.is_held_out, self.pool_pairs)


def remove_validation(splits: Splits) -> Splits:
    return dataclasses.replace(splits, val=splits.val[:0])


def _build_folds(held_out: HeldOutSet, seed: int, repeat_count: int) -> list[Fold]:
    """Return the folds of each repeat that hold out at least one image, up to `MAX_PREDICTIONS` images."""
    folds = []
    for repeat in range(repeat_count):
        fold_ids = assign_folds(held_out.labels, held_out.group_ids, NUM_FOLDS, derive_seed(seed, "folds", repeat))
        folds += [Fold(repeat, fold_ids == fold_id) for fold_id in range(NUM_FOLDS) if fold_id in fold_ids]
    held_out_counts = np.cumsum([fold.is_held_out.sum() for fold in folds])
    return folds[: np.searchsorted(held_out_counts, MAX_PREDICTIONS) + 1]
