"""Selects the tiles of a slide that are most worth annotating next."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from sawtk.calibration.decision import Decisions
from sawtk.calibration.state import Calibration
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.inference.acquisition import CLUSTER_BUDGET_SHARE, PoolSample, compute_priorities, select_informative

_CANDIDATES_PER_SUGGESTION = 4
"""Only the candidates pass through the encoder again, so that the features of the other tiles need no memory."""


def select_suggestions(
    boxes: np.ndarray,
    decisions: Decisions,
    calibration: Calibration | None,
    compute_features: Callable[[np.ndarray], Tensor],
    count: int,
) -> dict[int, str]:
    """Return up to `count` tiles that do not overlap, as the reason for each by its index into `boxes`.

    Tiles that are probably of no known class come first. The others are uncertain, probably of a class with few
    labels, and unlike each other. `compute_features` maps boxes `[N, 4]` to the encoder's features `[N, D]`.
    """
    class_count = decisions.probabilities.shape[1]
    if not count or class_count < 2:
        return {}
    labeled_counts = torch.ones(class_count)
    if calibration is not None:
        labeled_counts = calibration.held_out.labels.bincount(minlength=class_count).clamp(min=1).float()
    is_available = np.ones(len(boxes), bool)
    unknown_scores = decisions.unknown_score.where(decisions.unknown_score >= UNKNOWN_THRESHOLD, 0)
    unknown_indices = _take_disjoint_tiles(boxes, unknown_scores, is_available, int(count * CLUSTER_BUDGET_SHARE))
    suggestions = dict.fromkeys(unknown_indices, "probably of no known class")
    tiles = PoolSample(
        torch.arange(len(boxes)), torch.empty(len(boxes), 0), decisions.probabilities, decisions.unknown_score
    )
    priorities = compute_priorities(tiles, labeled_counts)
    if indices := _take_disjoint_tiles(boxes, priorities, is_available, count * _CANDIDATES_PER_SUGGESTION):
        candidates = tiles.select(torch.tensor(indices))._replace(features=compute_features(boxes[indices]))
        selected = select_informative(candidates, labeled_counts, count - len(suggestions))
        suggestions |= dict.fromkeys(candidates.indices[selected].tolist(), "uncertain or of a rare class")
    return suggestions


def _take_disjoint_tiles(boxes: np.ndarray, scores: Tensor, is_available: np.ndarray, count: int) -> list[int]:
    """Return up to `count` tiles by descending positive score, and clear `is_available` for all that they overlap."""
    indices: list[int] = []
    while len(indices) < count and (available_scores := scores.numpy() * is_available).max() > 0:
        indices.append(index := int(available_scores.argmax()))
        # Rounding makes neighbors overlap by up to one pixel.
        is_available &= (abs(boxes[:, :2] - boxes[index, :2]) >= np.maximum(boxes[index, 2:] - 1, 1)).any(1)
    return indices
