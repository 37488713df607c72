"""Converts decisions on tiles to the labels of a map: the model's classes, then `uncertain` and `unknown`."""

import itertools
from collections.abc import Sequence

import numpy as np
import torch

from sawtk.calibration.decision import ABSTAIN, DecisionRule, Decisions, Thresholds
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.slides.annotations.geojson_writer import create_class_colors
from sawtk.slides.class_map import smooth_tile_values
from sawtk.slides.grid import TileGrid

RESERVED_LABELS = {"(uncertain)": (150, 150, 150), "(unknown)": (30, 30, 30)}
"""The names and colors of the labels for an abstention, and for a tile that is probably of none of the classes."""


def build_legend(classes: Sequence[str]) -> dict[str, tuple[int, ...]]:
    """Return the color of each label by its name, in the order of the labels. Names and colors are distinct."""
    legend: dict[str, tuple[int, ...]] = {}
    used_colors: set[tuple[int, ...]] = set()
    class_entries = zip(classes, create_class_colors(len(classes)), strict=True)
    for name, color in itertools.chain(class_entries, RESERVED_LABELS.items()):
        while name in legend:
            name = f"({name})"
        while color in used_colors:  # There are only about a thousand hues.
            color = tuple(((int.from_bytes(color) + 1) % 2**24).to_bytes(3))
        legend[name] = color
        used_colors.add(color)
    return legend


def compute_map_labels(decisions: Decisions, thresholds: Thresholds | None) -> np.ndarray:
    """Return each tile's index into the legend. A class that a recall target selects is never replaced by `unknown`."""
    class_count = decisions.probabilities.shape[1]
    is_unknown = decisions.unknown_score >= UNKNOWN_THRESHOLD
    if thresholds is not None:
        is_unknown &= (decisions.probabilities < thresholds.recall).all(1)
    labels = decisions.label.masked_fill(decisions.label == ABSTAIN, class_count)
    return labels.masked_fill(is_unknown, class_count + 1).numpy()


def smooth_decisions(
    decisions: Decisions, grid: TileGrid, indices: np.ndarray, sigma: float, thresholds: Thresholds | None
) -> Decisions:
    """Smooth the probabilities and unknown scores as `smooth_tile_values` does, and select the labels again."""
    values = torch.column_stack([decisions.probabilities, decisions.unknown_score]).numpy()
    smoothed = torch.from_numpy(smooth_tile_values(grid, indices, values, sigma))
    return DecisionRule(None, thresholds)(smoothed[:, :-1], smoothed[:, -1])
