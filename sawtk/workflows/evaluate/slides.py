"""Runs the steps of an evaluation on annotated slides."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.calibration.decision import concatenate_decisions
from sawtk.checkpoints.training_images import compact_digests
from sawtk.errors import SawtkError
from sawtk.evaluation.areas import score_areas
from sawtk.evaluation.predictions import LabeledPredictions
from sawtk.reporting.evaluation_report import PICTURE_SIZE, ErrorRow, render_evaluation_report
from sawtk.reporting.evaluation_text import describe_left_out
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import collect_class_names
from sawtk.slides.sources import SlideSource
from sawtk.workflows.evaluate.model import convert_decisions
from sawtk.workflows.evaluate.outputs import list_errors, write_outputs
from sawtk.workflows.evaluate.run import (
    compute_metrics,
    create_class_mismatch_error,
    describe_model,
    find_shared_classes,
)
from sawtk.workflows.evaluate.selection import summarize_overlap
from sawtk.workflows.evaluate.slide_scores import ScoredSlide, score_slide
from sawtk.workflows.evaluate.slide_selection import EvaluatedTileModel, SlideSelection, select_slides

_ERROR_COLUMNS = ("slide", "x", "y", "width", "height", *ErrorRow._fields[1:])
_REMEDY_BY_REASON = {
    "training_group": "If equal names mean different slides or patients, rename them.",
    "training_unlabeled": "To score the slides that were seen only without labels, pass --include-unlabeled.",
}


def run_slide_evaluation(
    models: Sequence[EvaluatedTileModel],
    sources: Sequence[SlideSource],
    options: AnnotationOptions,
    extra_classes: Sequence[str],
    output_directory: Path | None,
    include_unlabeled: bool,
    seed: int,
) -> dict[str, Any]:
    """Score the first of `models`, compare it with the second if there is one, and return the metrics."""
    shared_classes = find_shared_classes(models)
    selection = select_slides(sources, models, options, include_unlabeled)
    _check_class_names(selection, models, shared_classes, extra_classes)
    slides = _score_slides(selection, models, options.min_label_fraction)
    true_names = [name for slide in slides for name in slide.true_names]
    if shared_classes.isdisjoint(true_names):
        raise SawtkError(
            f"No tile has one of the model's classes on min_label_fraction={options.min_label_fraction} of its area. "
            "Annotate regions larger than a tile, or lower --min-label-fraction."
        )
    group_ids = np.unique([slide.slide.source.group for slide in slides], return_inverse=True)[1]
    tile_group_ids = group_ids.repeat([len(slide.boxes) for slide in slides])
    slide_hashes = compact_digests(slide.slide.digest for slide in slides)
    predictions, descriptions = [], []
    for index, model in enumerate(models):
        decisions = concatenate_decisions([slide.decisions[index] for slide in slides])
        predictions.append(convert_decisions(model, decisions, true_names, tile_group_ids))
        area = score_areas(np.array([slide.areas[index] for slide in slides]), model.predictor.classes, group_ids, seed)
        overlap = summarize_overlap(model.training_slides, slide_hashes, "hashes")
        descriptions.append(describe_model(model, overlap) | {"area": area})
    if selection.errors:
        selection.warnings.append(
            f"{len(selection.errors)} slide(s) or tile(s) are unreadable. The first: {selection.errors[0]}"
        )
    metrics = compute_metrics(descriptions, predictions, selection, _list_notes(slides), seed)
    metrics |= {"slides": _describe_slides(slides, predictions[0]), "errors": selection.errors}
    if output_directory:
        _write_slide_outputs(output_directory, metrics, models[0], slides, predictions[0], selection)
    return metrics


def _check_class_names(
    selection: SlideSelection,
    models: Sequence[EvaluatedTileModel],
    shared_classes: set[str],
    extra_classes: Sequence[str],
) -> None:
    model_classes = [name for model in models for name in model.predictor.classes]
    annotations = [slide.annotations for slide in selection.slides]
    names = collect_class_names(annotations, extra_classes, model_classes)
    if names and shared_classes.isdisjoint(names):
        raise create_class_mismatch_error(names, models, shared_classes, "--annotations")


def _score_slides(
    selection: SlideSelection, models: Sequence[EvaluatedTileModel], min_label_fraction: float
) -> list[ScoredSlide]:
    slides = []
    for slide in selection.slides:
        try:
            slides.append(score_slide([model.tile_model for model in models], slide, min_label_fraction))
            selection.errors += slides[-1].errors
        except SawtkError as error:
            selection.add_unreadable_slide(slide.source.path, error)
    if not slides:
        counts = selection.count_exclusions()
        remedies = [remedy for reason, remedy in _REMEDY_BY_REASON.items() if reason in counts]
        raise SawtkError(
            f"No slide is left to evaluate on. {describe_left_out(counts, counts_slides=True)} "
            + " ".join(["Pass annotated slides that training did not use.", *remedies, *selection.errors[:1]])
        )
    return slides


def _list_notes(slides: Sequence[ScoredSlide]) -> list[str]:
    notes = []
    for source, _, annotations in (slide.slide for slide in slides):
        if skipped_text := annotations.format_skipped_counts():
            notes.append(f"{source.stem}: some annotation objects are not scored ({skipped_text}).")
        if conflict_area := round(annotations.conflicts.area):
            notes.append(f"{source.stem}: {conflict_area} pixels have two classes, and are not scored.")
    return notes


def _describe_slides(slides: Sequence[ScoredSlide], predictions: LabeledPredictions) -> list[dict[str, Any]]:
    descriptions = []
    end = 0
    for slide in slides:
        rows = slice(end, end := end + len(slide.boxes))
        is_correct = predictions.is_correct[rows][predictions.is_known[rows]]
        area = score_areas(slide.areas[0][None], predictions.classes, np.zeros(1, int), 0)
        descriptions.append(
            {
                "path": slide.slide.source.path,
                "patient": slide.slide.source.patient,
                "tile_count": len(is_correct),
                "acc": float(100 * is_correct.mean()) if len(is_correct) else None,
                **{key: area[key] for key in ("mean_iou", "mean_dice", "unclassified")},
            }
        )
    return descriptions


def _write_slide_outputs(
    directory: Path,
    metrics: dict[str, Any],
    model: EvaluatedTileModel,
    slides: Sequence[ScoredSlide],
    predictions: LabeledPredictions,
    selection: SlideSelection,
) -> None:
    tiles = [(slide.slide.source, box) for slide in slides for box in slide.boxes.tolist()]
    names = [f"{source.path} (x={box[0]}, y={box[1]})" for source, box in tiles]
    tiles_by_name = dict(zip(names, tiles, strict=True))

    def load_picture(name: str) -> np.ndarray:
        source, box = tiles_by_name[name]
        with model.tile_model.open_slide(source) as slide:
            return slide.read_region(box, (PICTURE_SIZE, PICTURE_SIZE))

    errors = list_errors(names, [source.group for source, _ in tiles], predictions)
    rows = [(tiles_by_name[name][0].path, *tiles_by_name[name][1], *cells) for name, *cells in errors]
    report = render_evaluation_report(metrics, errors, load_picture)
    write_outputs(directory, metrics, report, rows, selection.exclusions, _ERROR_COLUMNS)
