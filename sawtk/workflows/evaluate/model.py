"""A model under evaluation: its predictions, and the hashes by which it recognizes its training images."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from tqdm import tqdm

from sawtk.calibration.decision import ABSTAIN, Decisions, concatenate_decisions
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.training_images import TrainingImages, unpack_training_images
from sawtk.datasets.feature_files import hash_rows
from sawtk.errors import SawtkError
from sawtk.evaluation.predictions import LabeledPredictions
from sawtk.files.feature_rows import FeatureRows
from sawtk.files.images.decode import open_image
from sawtk.files.images.decoded_cache import hash_image_file
from sawtk.files.threads import map_in_threads
from sawtk.inference.predictor import Predictor
from sawtk.runtime.device import DeviceConfig


class NamedModel(Protocol):
    """A model of images or of tiles."""

    name: str
    predictor: Predictor


class EvaluatedModel:
    """The predictor of the work directory or checkpoint at `path`.

    Attributes:
        config: The run's stored config.
        stored_hashes: None if the checkpoint has no hashes of its training images.
    """

    def __init__(self, path: str | Path, device_config: DeviceConfig, prior: str | None) -> None:
        checkpoint = read_checkpoint(path)
        self.name = str(path)
        self.predictor = Predictor(checkpoint, device_config, prior)
        self.config: dict[str, Any] = checkpoint["config"]
        self.stored_hashes: TrainingImages | None = unpack_training_images(checkpoint)

    def hash_inputs(self, inputs: Sequence[Any], image_size: int) -> list[str | SawtkError]:
        """Return the digest that training gives each image file or row of features, or the error from reading it."""
        if self.predictor.num_features is not None:
            return [*hash_rows(FeatureRows.concatenate([np.array(inputs)]))] if len(inputs) else []
        hash_file = functools.partial(
            hash_image_file,
            image_size=image_size,
            ranges=self.predictor.intensity_ranges,
            keep_aspect_ratio=self.predictor.keep_aspect_ratio,
            open_file=reader.open_whole if (reader := self.predictor.bag_reader) else open_image,
        )
        return list(_show_progress(map_in_threads(hash_file, inputs), len(inputs), "reading images"))

    def predict(self, inputs: Sequence[Any], true_names: Sequence[str], group_ids: np.ndarray) -> LabeledPredictions:
        """Classify image files or rows of features, holding the pixels of one batch at a time."""
        predictor = self.predictor
        samples = predictor.decode_inputs(inputs)
        batches = []
        for errors, decisions in predictor.iter_decisions(_show_progress(samples, len(inputs), "predicting")):
            if error := next(filter(None, errors), None):
                raise error
            batches.append(decisions)
        return convert_decisions(self, concatenate_decisions(batches), true_names, group_ids)


def convert_decisions(
    model: NamedModel, decisions: Decisions, true_names: Sequence[str], group_ids: np.ndarray
) -> LabeledPredictions:
    probabilities, confidence, unknown_score, labels = (tensor.numpy() for tensor in decisions)
    if not np.isfinite(confidence).all():
        raise SawtkError(f"{model.name} returns probabilities that are NaN. Pass --precision float32, or retrain it.")
    return LabeledPredictions(
        model.predictor.classes,
        true_names,
        group_ids,
        predicted_labels=np.where(labels == ABSTAIN, len(model.predictor.classes), labels),
        probabilities=probabilities,
        confidence=confidence,
        unknown_score=unknown_score,
        is_flagged=unknown_score >= UNKNOWN_THRESHOLD,
    )


def _show_progress(items: Iterable[Any], total: int, description: str) -> Iterable[Any]:
    return tqdm(items, description, total, unit="image", leave=False, disable=None)
