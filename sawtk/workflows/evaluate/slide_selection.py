"""Selects the slides to score: those that are annotated, readable, distinct and not used to train any of the models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.training_images import (
    SLIDES_CHECKPOINT_KEY,
    compact_digests,
    hash_group_names,
    unpack_training_images,
)
from sawtk.datasets.slide_tiles_digest import compute_slide_digest
from sawtk.errors import SawtkError
from sawtk.runtime.device import DeviceConfig
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import read_annotations
from sawtk.slides.annotations.regions import Annotations
from sawtk.slides.sources import SlideSource
from sawtk.workflows.evaluate.selection import Exclusion, SampleSelection
from sawtk.workflows.segment.tile_model import build_tile_model


class EvaluatedTileModel:
    """The tile model at `path`. `training_slides` is None if it was not trained on slides."""

    def __init__(
        self,
        path: str | Path,
        device_config: DeviceConfig,
        prior: str | None,
        sources: Sequence[SlideSource],
        tile_options: dict[str, Any],
    ) -> None:
        checkpoint = read_checkpoint(path)
        self.name = str(path)
        self.tile_model = build_tile_model(checkpoint, device_config, sources, tile_options, prior)
        self.predictor = self.tile_model.predictor
        self.initial_checkpoint: str | None = checkpoint["config"].get("load_from")
        self.training_slides = unpack_training_images(checkpoint, SLIDES_CHECKPOINT_KEY)


class AnnotatedSlide(NamedTuple):
    source: SlideSource
    digest: str
    annotations: Annotations


@dataclass
class SlideSelection(SampleSelection):
    """The `slides` to score. `errors` has a message for each unreadable slide or tile."""

    slides: list[AnnotatedSlide] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add_unreadable_slide(self, path: str, error: SawtkError) -> None:
        self.exclusions[path] = Exclusion("unreadable", str(error))
        self.errors.append(str(error))


def select_slides(
    sources: Sequence[SlideSource],
    models: Sequence[EvaluatedTileModel],
    options: AnnotationOptions,
    include_unlabeled: bool,
) -> SlideSelection:
    """Read the annotations of each slide to score. An invalid annotation raises, but an unreadable slide does not."""
    selection = SlideSelection(warnings=[warning for model in models for warning in _list_overlap_warnings(model)])
    paths_by_digest: dict[str, str] = {}
    for source in sources:
        if not source.annotation_paths:
            selection.exclusions[source.path] = Exclusion("no_label", "It has no annotation file.")
            continue
        try:
            with models[0].tile_model.open_slide(source) as slide:
                digest = compute_slide_digest(source.path)
        except SawtkError as error:
            selection.add_unreadable_slide(source.path, error)
            continue
        matches = (_match_training_slide(model, source, digest, include_unlabeled) for model in models)
        if exclusion := next(filter(None, matches), None):
            selection.exclusions[source.path] = exclusion
            continue
        annotations = read_annotations(source.annotation_paths, slide.size, slide.bounds, options)
        if all(geometry.is_empty for geometry in annotations.geometries.values()):
            skipped_text = annotations.format_skipped_counts() or "none"
            detail = f"It has no region with one class. Skipped objects: {skipped_text}."
            selection.exclusions[source.path] = Exclusion("no_label", detail)
        elif (first_path := paths_by_digest.setdefault(digest, source.path)) != source.path:
            selection.exclusions[source.path] = Exclusion("duplicate", f"It is a copy of {first_path}.")
        else:
            selection.slides.append(AnnotatedSlide(source, digest, annotations))
    return selection


def _list_overlap_warnings(model: EvaluatedTileModel) -> list[str]:
    warnings = []
    if model.training_slides is None:
        warnings.append(
            f"{model.name} was trained on images, whose slides and patients are unknown. If they include these, the "
            "scores are too high."
        )
    if model.initial_checkpoint:
        warnings.append(
            f"{model.name} started from {model.initial_checkpoint}, whose training slides were not checked."
        )
    return warnings


def _match_training_slide(
    model: EvaluatedTileModel, source: SlideSource, digest: str, include_unlabeled: bool
) -> Exclusion | None:
    if (training := model.training_slides) is None:
        return None
    (slide_hash,) = compact_digests([digest])
    if slide_hash in training.labeled:
        return Exclusion("training", f"It is a labeled training slide of {model.name}.")
    # Training without a list of patients stores the stems, which also identify a converted copy of a slide.
    if np.isin(hash_group_names([source.group, source.stem]), training.groups).any():
        return Exclusion(
            "training_group", f"It has the patient or the name of a labeled training slide of {model.name}."
        )
    if slide_hash in training.unlabeled and not include_unlabeled:
        return Exclusion("training_unlabeled", f"It is an unlabeled training slide of {model.name}.")
    return None
