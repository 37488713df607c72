"""Classifies the annotated tiles of one slide, and measures the areas that its map shares with the annotations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from sawtk.calibration.decision import ABSTAIN, Decisions
from sawtk.errors import SawtkError
from sawtk.slides.annotations.coverage import compute_coverage
from sawtk.slides.annotations.tile_labels import label_tiles
from sawtk.slides.grid import TileGrid, create_grid
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles
from sawtk.workflows.evaluate.slide_selection import AnnotatedSlide
from sawtk.workflows.segment.classify import classify_tiles
from sawtk.workflows.segment.labels import compute_map_labels
from sawtk.workflows.segment.tile_model import TileModel


@dataclass(frozen=True)
class SlideMap:
    """A model's result on one slide.

    Attributes:
        indices: The ascending indices in `grid` of the tiles that have `decisions`.
        areas: `[K + 1, K + 2]`, as in `score_areas`, in pixels at the model's resolution.
        errors: One for each unreadable tile.
    """

    grid: TileGrid
    indices: np.ndarray
    decisions: Decisions
    areas: np.ndarray
    errors: list[SawtkError]

    def get_decisions(self, boxes: np.ndarray) -> Decisions:
        """Return the decisions at the centers of `boxes`, with an abstention where there is none."""
        columns, rows = (
            np.searchsorted(self.grid.get_cell_edges(axis)[1:-1], boxes[:, axis] + boxes[:, 2 + axis] / 2, "right")
            for axis in (0, 1)
        )
        indices = rows * self.grid.shape[1] + columns
        decision_rows = np.searchsorted(self.indices, indices).clip(max=len(self.indices) - 1)
        decisions = Decisions(*(tensor[decision_rows] for tensor in self.decisions))
        is_missing = torch.from_numpy(self.indices[decision_rows] != indices)
        return decisions._replace(label=decisions.label.masked_fill(is_missing, ABSTAIN))


def map_annotated_area(model: TileModel, annotated_slide: AnnotatedSlide) -> SlideMap:
    """Classify every tile that overlaps a class, in tissue or not. `areas` describes the map that `segment` writes."""
    predictor = model.predictor
    geometries = annotated_slide.annotations.geometries
    with model.open_slide(annotated_slide.source) as slide:
        grid = create_grid(slide)
        is_tissue = np.zeros(len(grid), bool)
        is_tissue[select_tissue_tiles(slide, grid, detect_tissue(slide), allow_empty=True)] = True
        # As in `segment`, the prior is estimated from all tissue.
        is_needed = is_tissue & (predictor.prior == "estimate")
        all_boxes = grid.get_boxes()
        for geometry in geometries.values():
            is_needed |= compute_coverage(geometry, all_boxes) > 0
        indices = np.flatnonzero(is_needed)
        tiles = classify_tiles(model, slide, all_boxes[indices])
    indices = indices[tiles.is_readable]
    class_count = len(predictor.classes)
    map_labels = compute_map_labels(
        tiles.decisions, predictor.calibration.thresholds if predictor.calibration else None
    )
    map_labels = np.minimum(map_labels, class_count)[is_tissue[indices]]
    cells = grid.get_cells(indices[is_tissue[indices]])
    areas = np.zeros((class_count + 1, class_count + 2))
    for name, geometry in geometries.items():
        row = predictor.classes.index(name) if name in predictor.classes else class_count
        cell_areas = compute_coverage(geometry, cells) * cells[:, 2:].prod(1)
        areas[row] += np.bincount(map_labels, cell_areas, class_count + 2)
        # Rounding removes the error of the sum, so that a complete map has exactly no unclassified area.
        areas[row, -1] += geometry.area * round(1 - cell_areas.sum() / (geometry.area or 1), 6)
    return SlideMap(grid, indices, tiles.decisions, areas / np.prod(grid.scale), tiles.errors)


@dataclass(frozen=True)
class ScoredSlide:
    """The N labeled tiles of the first model's grid, and each model's results.

    Attributes:
        boxes: `[N, 4]`.
        decisions: Per model. A model with another grid has the decisions of its tiles at the centers of `boxes`.
        areas: Per model; see `SlideMap`.
    """

    slide: AnnotatedSlide
    boxes: np.ndarray
    true_names: list[str]
    decisions: list[Decisions]
    areas: list[np.ndarray]
    errors: list[str]


def score_slide(models: Sequence[TileModel], slide: AnnotatedSlide, min_label_fraction: float) -> ScoredSlide:
    """Raise `SawtkError` if the slide is unreadable."""
    maps = [map_annotated_area(model, slide) for model in models]
    first_map = maps[0]
    names = list(slide.annotations.geometries)
    labels = label_tiles(slide.annotations, first_map.grid.get_boxes(first_map.indices), names, min_label_fraction)
    rows = np.flatnonzero(labels >= 0)
    boxes = first_map.grid.get_boxes(first_map.indices[rows])
    # The center of a shifted last tile can be in its neighbor's cell, so equal grids are matched by their cells.
    decisions = [
        item.get_decisions(item.grid.get_cells(first_map.indices[rows]) if item.grid == first_map.grid else boxes)
        for item in maps
    ]
    errors = list(dict.fromkeys(str(error) for item in maps for error in item.errors))
    return ScoredSlide(slide, boxes, [names[k] for k in labels[rows]], decisions, [item.areas for item in maps], errors)
