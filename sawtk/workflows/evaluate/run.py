"""Runs the steps of an evaluation."""

import reprlib
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sawtk import __version__
from sawtk.datasets import Split
from sawtk.datasets.folds import get_group_ids
from sawtk.errors import SawtkError
from sawtk.evaluation.predictions import LabeledPredictions, compare_predictions, score_predictions
from sawtk.files.images.decode import decode_image
from sawtk.files.listings.read_options import ReadOptions
from sawtk.reporting.evaluation_report import PICTURE_SIZE, render_evaluation_report
from sawtk.workflows.evaluate.inputs import read_samples
from sawtk.workflows.evaluate.model import EvaluatedModel, NamedModel
from sawtk.workflows.evaluate.outputs import list_errors, write_outputs
from sawtk.workflows.evaluate.selection import SampleSelection, create_empty_selection_error, select_samples


def run_evaluation(
    models: Sequence[EvaluatedModel],
    labeled: Any,
    options: ReadOptions,
    output_directory: Path | None,
    include_unlabeled: bool,
    seed: int,
) -> dict[str, Any]:
    """Score the first of `models`, compare it with the second if there is one, and return the metrics."""
    predictor = models[0].predictor
    shared_classes = find_shared_classes(models)
    all_classes = [name for model in models for name in model.predictor.classes]
    with tempfile.TemporaryDirectory(prefix="sawtk-evaluate-") as temporary_directory:
        samples = read_samples(labeled, options, all_classes, predictor.num_features, Path(temporary_directory))
        if not shared_classes & (labels := {str(entry.label) for entry in samples.entries}):
            raise create_class_mismatch_error(labels, models, shared_classes, "--label-column")
        selection = select_samples(samples, models, include_unlabeled, options.group_by != "none")
        entries = selection.entries
        true_names = [str(entry.label) for entry in entries]
        if shared_classes.isdisjoint(true_names):
            raise create_empty_selection_error(selection, "sample of a known class")
        rows = np.arange(len(entries))
        group_ids = get_group_ids(Split(rows, rows), [entry.group for entry in entries])
        inputs = [samples.inputs[entry.path] for entry in entries]
        predictions = [model.predict(inputs, true_names, group_ids) for model in models]
        descriptions = list(map(describe_model, models, selection.overlaps))
        metrics = compute_metrics(descriptions, predictions, selection, samples.notes, seed)

        def load_picture(path: str) -> np.ndarray:
            if predictor.bag_reader:
                return predictor.bag_reader.read_overview(samples.inputs[path], PICTURE_SIZE)
            return decode_image(samples.inputs[path], PICTURE_SIZE, predictor.intensity_ranges, keep_aspect_ratio=True)

        if output_directory:
            errors = list_errors([entry.path for entry in entries], [entry.group for entry in entries], predictions[0])
            report = render_evaluation_report(metrics, errors, load_picture if predictor.num_features is None else None)
            write_outputs(output_directory, metrics, report, errors, selection.exclusions)
    return metrics


def compute_metrics(
    descriptions: Sequence[dict[str, Any]],
    predictions: Sequence[LabeledPredictions],
    selection: SampleSelection,
    notes: list[str],
    seed: int,
) -> dict[str, Any]:
    """Return the contents of `metrics.json`. `descriptions` and `predictions` have one item per model."""
    first, *others = predictions
    return {
        **descriptions[0],
        "image_count": int(first.is_known.sum()),
        "group_count": len(np.unique(first.group_ids[first.is_known])),
        **score_predictions(first, seed),
        "comparison": descriptions[1] | compare_predictions(first, others[0], seed) if others else None,
        "left_out": selection.count_exclusions(),
        "warnings": selection.warnings,
        "notes": notes,
        "seed": seed,
        "sawtk": __version__,
    }


def create_class_mismatch_error(
    labels: Collection[str], models: Sequence[NamedModel], shared_classes: Collection[str], option: str
) -> SawtkError:
    return SawtkError(
        f"None of the labels {reprlib.repr(sorted(labels))} is among the classes of "
        f"{' and '.join(model.name for model in models)}, {reprlib.repr(sorted(shared_classes))}. "
        f"Use these class names, or check the path and {option}."
    )


def find_shared_classes(models: Sequence[NamedModel]) -> set[str]:
    """Return the classes that all `models` have. Raise `SawtkError` if the models cannot be compared."""
    first, last = models[0], models[-1]
    if first.predictor.num_features != last.predictor.num_features:
        widths = (first.predictor.num_features, last.predictor.num_features)
        first_input, last_input = (f"{width} features" if width else "images" for width in widths)
        raise SawtkError(
            f"{first.name} takes {first_input}, but {last.name} takes {last_input}. Compare models of the same inputs."
        )
    if not (shared_classes := set(first.predictor.classes) & set(last.predictor.classes)):
        raise SawtkError(f"{first.name} and {last.name} have no class in common. Remove --compare.")
    return shared_classes


def describe_model(model: NamedModel, overlap: dict[str, Any]) -> dict[str, Any]:
    predictor = model.predictor
    return {"model": model.name, "classes": list(predictor.classes), "prior": predictor.prior, "overlap": overlap}
