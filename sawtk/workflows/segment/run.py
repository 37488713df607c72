"""Segments slides one by one, skips those that are up to date, and continues after a faulty one."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from torch import Tensor

from sawtk import __version__
from sawtk.errors import SawtkError
from sawtk.inference.acquisition import MAX_LABEL_BUDGET
from sawtk.options import Count, NonNegative, Range, check_value
from sawtk.slides.class_map import ClassMap
from sawtk.slides.grid import create_grid
from sawtk.slides.slide import Slide
from sawtk.slides.sources import SlideSource
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles
from sawtk.workflows.segment.classify import classify_tiles
from sawtk.workflows.segment.labels import compute_map_labels, smooth_decisions
from sawtk.workflows.segment.outputs import Segmentation, write_outputs
from sawtk.workflows.segment.resume import SlideOutputs
from sawtk.workflows.segment.suggestions import select_suggestions
from sawtk.workflows.segment.tile_model import TileModel


@dataclass(frozen=True)
class MapOptions:
    """The arguments of `segment` with these names."""

    stride: Count | None
    smoothing: NonNegative
    label_budget: Annotated[int, Range(0, MAX_LABEL_BUDGET, f"an integer from 0 to {MAX_LABEL_BUDGET}")]

    def __post_init__(self) -> None:
        for name, annotation in MapOptions.__annotations__.items():
            check_value(name, annotation, getattr(self, name))


@dataclass(frozen=True)
class SlideResult:
    """The result of `segment` for one slide.

    Attributes:
        slide: The slide's path.
        tile_count: The number of classified tiles. It is 0 if the slide failed.
        areas: For each label, its `area_mm2` (None without a resolution), `area_pixels` and `fraction`.
        outputs: The path of each output, by its suffix.
        errors: The reason why the slide failed, or one message per unreadable tile.
        skipped: Whether the outputs were up to date already.
    """

    slide: str
    tile_count: int = 0
    areas: dict[str, dict[str, Any]] = field(default_factory=dict)
    outputs: dict[str, Path] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    skipped: bool = False


def iter_slide_results(
    model: TileModel, model_digest: str, sources: Sequence[SlideSource], output_directory: Path, options: MapOptions
) -> Iterator[SlideResult]:
    """Yield each slide's result as soon as its outputs are written. `model_digest` identifies the checkpoint."""
    tile_size = model.options.tile_size
    if (options.stride or tile_size) > tile_size:
        raise SawtkError(f"stride is {options.stride}. Pass --stride from 1 to the tile size, {tile_size}.")
    settings = {
        "sawtk": __version__,
        "model": model_digest,
        "prior": model.predictor.prior,
        "bfloat16": model.device_config.use_bfloat16,
        **asdict(options),
        "stride": options.stride or tile_size,
    }
    for source in sources:
        try:
            outputs = SlideOutputs(source, model.get_slide_options(source), output_directory, settings)
            result = _update_outputs(model, source, outputs, options)
        except SawtkError as error:
            result = SlideResult(source.path, errors=[str(error)])
        yield result


def _update_outputs(model: TileModel, source: SlideSource, outputs: SlideOutputs, options: MapOptions) -> SlideResult:
    if stored_result := outputs.read_result():
        return SlideResult(source.path, stored_result["tile_count"], stored_result["areas"], outputs.paths, [], True)
    outputs.check_replaceable()
    with model.open_slide(source) as slide:
        segmentation, errors = _segment_slide(model, slide, options)
        outputs.check_replaceable()  # A user may have saved an edit in the meantime.
        outputs.write_record(None)
        areas = write_outputs(outputs.paths, slide, segmentation)
    tile_count = len(segmentation.boxes)
    if not errors:  # Otherwise the next run tries the slide again, and reports it again.
        outputs.write_record({"tile_count": tile_count, "areas": areas})
    return SlideResult(source.path, tile_count, areas, outputs.paths, list(map(str, errors)))


def _segment_slide(model: TileModel, slide: Slide, options: MapOptions) -> tuple[Segmentation, list[SawtkError]]:
    predictor = model.predictor
    thresholds = predictor.calibration.thresholds if predictor.calibration else None
    grid = create_grid(slide, options.stride)
    mask = detect_tissue(slide)
    tissue_indices = select_tissue_tiles(slide, grid, mask)
    tiles = classify_tiles(model, slide, grid.get_boxes(tissue_indices))
    indices = tissue_indices[tiles.is_readable]
    boxes, unreadable_boxes = grid.get_boxes(indices), grid.get_boxes(tissue_indices[~tiles.is_readable])

    def compute_features(candidate_boxes: np.ndarray) -> Tensor:
        return predictor.compute_features([model.read_input(slide, box) for box in candidate_boxes])

    decisions = tiles.decisions
    suggestions = select_suggestions(boxes, decisions, predictor.calibration, compute_features, options.label_budget)
    if options.smoothing:
        decisions = smooth_decisions(decisions, grid, indices, options.smoothing, thresholds)
    class_map = ClassMap.from_tiles(grid, indices, compute_map_labels(decisions, thresholds))
    segmentation = Segmentation(
        predictor.classes, grid, boxes, unreadable_boxes, decisions, class_map, suggestions, mask.thumbnail
    )
    return segmentation, tiles.errors
