"""Writes the outputs of one slide."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import cv2
import numpy as np
import torch

from sawtk.calibration.decision import Decisions
from sawtk.files.outputs import write_replaceable_output
from sawtk.files.table import write_rows
from sawtk.inference.predictions_csv import get_class_names
from sawtk.reporting.slide_overlay import MAX_THUMBNAIL_SIDE, render_slide_overlay
from sawtk.slides.annotations.geojson_writer import write_label_map_geojson, write_region_geojson
from sawtk.slides.class_map import ClassMap
from sawtk.slides.geotiff import rescale_geotiff_tags
from sawtk.slides.grid import TileGrid
from sawtk.slides.heat_map import select_downsample, write_heat_map
from sawtk.slides.slide import Slide
from sawtk.workflows.segment.labels import build_legend

_TILE_COLUMNS = ("x", "y", "width", "height", "label", "confidence")
_FINAL_COLUMNS = ("unknown_score", "slide")
_ROWS_PER_CHUNK = 1024


@dataclass(frozen=True)
class Segmentation:
    """The results for one slide.

    Attributes:
        boxes: The classified tiles `[N, 4]`, which `decisions` and the keys of `suggestions` index.
        unreadable_boxes: The corrupt tiles.
        class_map: Its labels index `build_legend(classes)`.
        thumbnail: The slide's bounds, if tissue detection has read them already.
    """

    classes: Sequence[str]
    grid: TileGrid
    boxes: np.ndarray
    unreadable_boxes: np.ndarray
    decisions: Decisions
    class_map: ClassMap
    suggestions: dict[int, str]
    thumbnail: np.ndarray | None


def write_outputs(paths: Mapping[str, Path], slide: Slide, segmentation: Segmentation) -> dict[str, dict[str, Any]]:
    """Write each of `paths`, by suffix, and return the areas by label. No file is replaced until all are encoded."""
    legend = build_legend(segmentation.classes)
    names, colors = list(legend), list(legend.values())
    class_map = segmentation.class_map
    pixel_areas = class_map.compute_areas(len(names))
    areas = _describe_areas(slide, names, pixel_areas)
    with ExitStack() as stack:
        files = {suffix: stack.enter_context(write_replaceable_output(path)) for suffix, path in paths.items()}
        _write_tile_table(files[".csv"], slide, segmentation)
        area_rows = ([slide.path.name, name, *area.values()] for name, area in areas.items())
        write_rows(files[".areas.csv"], ["slide", "label", *areas[names[0]]], area_rows)
        cells = class_map.labels, class_map.x_edges, class_map.y_edges
        write_label_map_geojson(files[".geojson"], *cells, names, bounds_offset=slide.origin, colors=colors)
        write_region_geojson(
            files[".to_annotate.geojson"],
            segmentation.boxes[list(segmentation.suggestions)],
            [f"{rank}: {reason}" for rank, reason in enumerate(segmentation.suggestions.values(), 1)],
            bounds_offset=slide.origin,
        )
        downsample = select_downsample(max(slide.size), min(segmentation.grid.step))
        write_heat_map(
            files[".tiff"],
            class_map,
            legend,
            slide_size=slide.size,
            downsample=downsample,
            mpp=slide.mpp,
            extratags=rescale_geotiff_tags(slide.geotiff_tags, (downsample, downsample)),
        )
        files[".png"].write(render_slide_overlay(*_sample_thumbnail(slide, segmentation), names, colors, pixel_areas))
    return areas


def _describe_areas(slide: Slide, names: Sequence[str], pixel_areas: np.ndarray) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "area_mm2": float(f"{area * math.prod(slide.mpp) / 1e6:.7g}") if slide.mpp else None,
            "area_pixels": area,
            "fraction": round(area / max(int(pixel_areas.sum()), 1), 6),
        }
        for name, area in zip(names, pixel_areas.tolist(), strict=True)
    }


def _write_tile_table(file: BinaryIO, slide: Slide, segmentation: Segmentation) -> None:
    """As in the output of `predict`, an abstention has an empty label, and an unreadable tile has no prediction."""
    classes, decisions = segmentation.classes, segmentation.decisions
    fixed_names = {*_TILE_COLUMNS, *_FINAL_COLUMNS}
    class_columns = [f"{name} (2)" if name in fixed_names else name for name in classes]

    def iter_rows() -> Iterator[list[Any]]:
        for start in range(0, len(segmentation.boxes), _ROWS_PER_CHUNK):
            rows = slice(start, start + _ROWS_PER_CHUNK)
            columns = decisions.confidence[rows], decisions.probabilities[rows], decisions.unknown_score[rows]
            values = torch.column_stack(columns).double().numpy().round(6).tolist()
            labels = get_class_names(decisions.label[rows], classes)
            for box, label, numbers in zip(segmentation.boxes[rows].tolist(), labels, values, strict=True):
                yield [*box, label, *numbers, slide.path.name]
        for box in segmentation.unreadable_boxes.tolist():
            yield [*box, *itertools.repeat(None, len(classes) + 3), slide.path.name]

    write_rows(file, [*_TILE_COLUMNS, *class_columns, *_FINAL_COLUMNS], iter_rows())


def _sample_thumbnail(slide: Slide, segmentation: Segmentation) -> tuple[np.ndarray, np.ndarray]:
    """Return a thumbnail of the slide's bounds, and the label of each of its pixels."""
    thumbnail = slide.read_thumbnail(MAX_THUMBNAIL_SIDE) if segmentation.thumbnail is None else segmentation.thumbnail
    if (factor := MAX_THUMBNAIL_SIDE / max(thumbnail.shape)) < 1:
        size = [max(round(side * factor), 1) for side in thumbnail.shape[1::-1]]
        thumbnail = cv2.resize(thumbnail, size, interpolation=cv2.INTER_AREA)
    positions = (
        slide.bounds[axis] + (np.arange(length) + 0.5) * slide.bounds[2 + axis] / length
        for axis, length in enumerate(thumbnail.shape[1::-1])
    )
    return thumbnail, segmentation.class_map.sample_labels(*positions)
