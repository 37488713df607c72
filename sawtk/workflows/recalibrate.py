"""Computes a model's calibration from labeled images that it was not trained on."""

import reprlib
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sawtk.calibration.refit import LogitMap, cross_fit_logits, fit_logit_map
from sawtk.calibration.state import Calibration, HeldOutPredictions
from sawtk.datasets import Split
from sawtk.datasets.folds import get_group_ids
from sawtk.errors import SawtkError
from sawtk.files.listings.read_options import ReadOptions
from sawtk.reporting.evaluation_text import describe_left_out
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.evaluate.inputs import read_samples
from sawtk.workflows.evaluate.model import EvaluatedModel
from sawtk.workflows.evaluate.selection import select_samples

# The expected change of the log scale and of each bias, for a model with and without an earlier calibration.
_CALIBRATED_DEVIATION = 0.5
_UNCALIBRATED_DEVIATION = 2.0


def recalibrate_model(
    path: Path,
    checkpoint: dict[str, Any],
    *,
    val: Any,
    options: ReadOptions,
    include_unlabeled: bool,
    device_config: DeviceConfig,
) -> tuple[Calibration, list[str], list[str]]:
    """Return the calibration on `val` of `checkpoint`, which is at `path`, with notes and the images' digests."""
    model = EvaluatedModel(path, device_config, None)
    classes = model.predictor.classes
    index_by_class = {name: index for index, name in enumerate(classes)}
    with tempfile.TemporaryDirectory(prefix="sawtk-calibrate-") as temporary_directory:
        samples = read_samples(val, options, classes, model.predictor.num_features, Path(temporary_directory))
        selection = select_samples(samples, [model], include_unlabeled, options.group_by != "none")
        entries = [entry for entry in selection.entries if entry.label in index_by_class]
        if len(present_classes := {str(entry.label) for entry in entries}) < 2:
            raise SawtkError(
                f"Apart from training images, --val has the classes {sorted(present_classes)}, expected at least 2 of "
                f"{reprlib.repr(classes)}. Add labeled images with these class names."
            )
        features = model.predictor.compute_features([samples.inputs[entry.path] for entry in entries])
    labels = torch.tensor([index_by_class[str(entry.label)] for entry in entries])
    rows = np.arange(len(entries))
    group_ids = torch.as_tensor(get_group_ids(Split(rows, rows), [entry.group for entry in entries]))

    notes = [*samples.notes, *selection.warnings, f"Calibrated on {len(entries)} images of --val."]
    if selection.exclusions:
        notes.append(describe_left_out(selection.count_exclusions()))
    if other_labels := [str(entry.label) for entry in selection.entries if entry.label not in index_by_class]:
        names = reprlib.repr(sorted(set(other_labels)))
        notes.append(f"Left out {len(other_labels)} image(s) whose labels are not classes of the model: {names}.")
    if absent_classes := [name for name in classes if name not in present_classes]:
        notes.append(
            f"--val has no image of {reprlib.repr(absent_classes)}, whose probabilities are not balanced anew."
        )
    return _fit_calibration(checkpoint, features, labels, group_ids), notes, [entry.digest for entry in entries]


def _fit_calibration(checkpoint: dict[str, Any], features: Tensor, labels: Tensor, group_ids: Tensor) -> Calibration:
    state = checkpoint["classifier"]["state"]
    logits = nn.functional.linear(features, state["weight"], state["bias"])
    if not logits.isfinite().all():
        raise SawtkError("The model's outputs on --val are not finite. Pass --precision float32, or retrain it.")
    previous = Calibration.from_checkpoint(checkpoint)
    initial_map = LogitMap(previous.scale, previous.bias) if previous else LogitMap(1.0, torch.zeros(logits.shape[1]))
    deviation = _CALIBRATED_DEVIATION if previous else _UNCALIBRATED_DEVIATION
    scale, bias = fit_logit_map(logits, labels, initial_map, deviation)
    held_out_logits = cross_fit_logits(logits, labels, group_ids, initial_map, deviation)
    unknown_score = torch.zeros(len(labels))
    if previous and previous.detector:
        unknown_score = previous.detector(features, held_out_logits)
    held_out = HeldOutPredictions(held_out_logits.softmax(1), unknown_score, labels, group_ids)
    calibration = previous or Calibration(scale, bias, held_out)
    return replace(calibration, scale=scale, bias=bias, held_out=held_out, is_from_val=True)
