"""Predicts classes for files and arrays with the classifier in a checkpoint."""

import itertools
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from sawtk.calibration.decision import DecisionRule, Decisions, concatenate_decisions
from sawtk.calibration.deployed import DeployedModel
from sawtk.calibration.prior_estimation import estimate_prior
from sawtk.calibration.state import Calibration, build_decision_rule, resolve_prior_name
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.checkpoints.packing import get_intensity_ranges, get_keep_aspect_ratio, unpack_classifier
from sawtk.errors import SawtkError
from sawtk.files.features import is_feature_path
from sawtk.files.images.decode import decode_images
from sawtk.files.listings.extra_columns import read_extra_columns
from sawtk.files.listings.listing import list_image_paths
from sawtk.inference.bag_prediction import EvidenceWriter, get_bag_tiling, iter_pooled_features
from sawtk.inference.evaluator import get_batch_size
from sawtk.inference.evidence import Evidence
from sawtk.inference.feature_inputs import collect_features
from sawtk.inference.predictions_csv import BatchResult, PredictionSummary, get_class_names, write_predictions_csv
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.preparation import prepare_for_inference
from sawtk.slides.bags import BagReader

MIN_ESTIMATION_COUNT = 50
"""The prior `estimate` needs this many images of known classes, and at least one per class."""


def collect_images(images: Any, image_root: str | Path | None = None, path_column: str | None = None) -> list[Any]:
    """Return a flat list of paths, PIL images and arrays. A directory or list file is expanded to its images.

    An array is one image if its shape is `[H, W]`, or `[H, W, C]` with 1, 3 or 4 channels. Otherwise it is a batch.
    """
    is_array = isinstance(images, np.ndarray) and images.dtype.kind not in "OUS"
    is_single_image = is_array and (images.ndim == 2 or (images.ndim == 3 and images.shape[2] in (1, 3, 4)))
    if is_single_image or isinstance(images, str | os.PathLike | Image.Image):
        images = [images]
    if not isinstance(images, Iterable):
        raise SawtkError(f"images is {images!r}, expected a path, a PIL image, an array or a list of those.")
    return [
        image
        for item in images
        for image in (
            list_image_paths(item, image_root, path_column) if isinstance(item, str | os.PathLike) else [item]
        )
    ]


def _show_progress(samples: Iterable[Any], total: int) -> Iterable[Any]:
    return tqdm(samples, total=total, unit="image", leave=False, disable=None)


class PredictionDetails(NamedTuple):
    """The arrays that `Decisions` describes, and each image's class name, which is empty where the model abstains."""

    probabilities: np.ndarray
    confidence: np.ndarray
    unknown_score: np.ndarray
    labels: list[str]


class Predictor:
    """A trained classifier. Arrays are RGB; `classes` gives the order of the probabilities.

    A model that was trained on `FeatureFiles` takes features `[N, num_features]`, or .npy and .npz files, as `images`.
    For a model of images, `num_features` is None. `prior` names the class prior that the probabilities assume, and is
    None for a model without calibration. `bag_reader` is None unless the model pools the tiles of large images.
    """

    def __init__(
        self,
        checkpoint: dict[str, Any],
        device_config: DeviceConfig,
        prior: str | None = None,
        slide_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.classes: list[str] = checkpoint["classes"]
        self.image_size: int = checkpoint["preprocessing"]["image_size"]
        self.intensity_ranges = get_intensity_ranges(checkpoint)
        self.keep_aspect_ratio = get_keep_aspect_ratio(checkpoint)
        self.calibration = Calibration.from_checkpoint(checkpoint)
        self.prior = resolve_prior_name(self.calibration, prior)
        self._device = device_config.device
        classifier = unpack_classifier(checkpoint)
        tiling = get_bag_tiling(checkpoint, **slide_options or {})
        if slide_options and not tiling:
            raise SawtkError(f"{next(iter(slide_options))} applies only to a model that pools tiles. Remove it.")
        self.bag_reader = BagReader(tiling, self.image_size, self.intensity_ranges) if tiling else None
        self.num_features = None if classifier.encoder.takes_images else classifier.encoder.num_features
        model = DeployedModel(classifier, self.calibration, build_decision_rule(self.calibration, self.prior))
        self._model = prepare_for_inference(model, device_config)

    def predict_details(self, images: Any, **list_options: Any) -> PredictionDetails:
        """Classify a file, a directory, an array or a list of those.

        `list_options` are `image_root` and `path_column`, as in `fit`.
        """
        _, inputs = self._collect_inputs(images, list_options)
        batches = [self._build_empty_decisions()]
        for errors, decisions in self.iter_decisions(self.decode_inputs(inputs)):
            if error := next(filter(None, errors), None):
                raise error
            batches.append(decisions)
        probabilities, confidence, unknown_score, label = concatenate_decisions(batches)
        return PredictionDetails(
            probabilities.numpy(), confidence.numpy(), unknown_score.numpy(), get_class_names(label, self.classes)
        )

    def predict_proba(self, images: Any, **list_options: Any) -> np.ndarray:
        """Return probabilities `[N, K]`. Each row sums to 1."""
        return self.predict_details(images, **list_options).probabilities

    def predict(self, images: Any, **list_options: Any) -> list[str]:
        """Return the name of each image's class, or an empty string where the model abstains."""
        return self.predict_details(images, **list_options).labels

    def write_csv(
        self,
        sources: Sequence[str | Path],
        out: str | Path,
        details: bool = False,
        heatmaps: str | Path | None = None,
        **list_options: Any,
    ) -> list[SawtkError]:
        """Write `path,label,confidence,<one per class>` for files and directories, in bounded memory.

        `details` adds `unknown_score` and the other columns of the lists among `sources`. For a model that pools
        tiles, it adds the box of the strongest tile too, and the directory `heatmaps` receives a picture per image.
        Return an error per unreadable file. The row of such a file has no prediction.
        An existing `out` is replaced only if it is an unmodified output of this method that no run has trained on.
        """
        return self.write_predictions(sources, out, details, heatmaps, **list_options).errors

    def write_predictions(
        self,
        sources: Sequence[str | Path],
        out: str | Path,
        details: bool = False,
        heatmaps: str | Path | None = None,
        **list_options: Any,
    ) -> PredictionSummary:
        """Like `write_csv`, but also return the counts of images and abstentions."""
        sources = [sources] if isinstance(sources, str | os.PathLike) else sources
        paths, inputs = self._collect_inputs(sources, list_options)
        is_input = any(Path(out).resolve() == Path(source).resolve() for source in sources)
        if Path(out).suffix.lower() != ".csv" or is_input:
            raise SawtkError(f"The output path is {out}, but must be a .csv file that is not an input. Change --out.")
        if heatmaps is not None and not self.bag_reader:
            raise SawtkError("--heatmaps needs a model that pools tiles. Remove it, or fit with --tile-size.")
        writer = EvidenceWriter(self.bag_reader, paths, heatmaps) if self.bag_reader else None
        extra_columns = None
        if details:
            extra_columns = read_extra_columns(sources, **list_options) if self.num_features is None else []
            extra_columns = [*(writer.columns if writer else ()), *extra_columns]

        def iter_results() -> Iterator[BatchResult]:  # A generator, so that `out` is checked before any decoding.
            samples = self.decode_inputs(inputs, writer.queue if writer else None)
            batches = self.iter_decisions(_show_progress(samples, len(paths)))
            yield from writer.process_batches(batches) if writer else batches

        return write_predictions_csv(out, self.classes, paths, iter_results(), extra_columns)

    def iter_decisions(self, samples: Iterable[np.ndarray | SawtkError]) -> Iterator[BatchResult]:
        """Classify decoded images `[S, S, 3]` or rows of features, in batches. An error is passed through."""
        batches = self._iter_batches(iter(samples))
        if self.prior != "estimate":
            return batches
        assert self.calibration is not None
        results = list(batches)  # The prior depends on every image.
        balanced = concatenate_decisions([self._build_empty_decisions(), *(decisions for _, decisions in results)])
        known_probabilities = balanced.probabilities[balanced.unknown_score < UNKNOWN_THRESHOLD]
        if len(known_probabilities) < (min_count := max(MIN_ESTIMATION_COUNT, len(self.classes))):
            raise SawtkError(
                f"prior is 'estimate', which needs at least {min_count} images of known classes, but there are "
                f"{len(known_probabilities)}. Pass more images at once, or use another prior."
            )
        rule = DecisionRule(estimate_prior(known_probabilities, self.calibration.held_out).fractions)
        return ((errors, rule(decisions.probabilities, decisions.unknown_score)) for errors, decisions in results)

    @torch.no_grad()
    def compute_features(self, inputs: Sequence[Any]) -> torch.Tensor:
        """Return the encoder's outputs `[N, D]` for image files or rows of features."""
        features = []
        for batch in self._split_batches(iter(_show_progress(self.decode_inputs(inputs), len(inputs)))):
            if error := next((sample for sample in batch if isinstance(sample, SawtkError)), None):
                raise error
            features.append(self._model.encode(torch.from_numpy(np.array(batch)).to(self._device)).cpu())
        return torch.cat(features)

    def _split_batches(self, samples: Iterator[np.ndarray | SawtkError]) -> Iterator[list[np.ndarray | SawtkError]]:
        batch_size = get_batch_size(self.num_features or 3 * self.image_size**2, self._device)
        while batch := list(itertools.islice(samples, batch_size)):
            yield batch

    def _iter_batches(self, samples: Iterator[np.ndarray | SawtkError]) -> Iterator[BatchResult]:
        for batch in self._split_batches(samples):
            decisions = self._build_empty_decisions()
            if arrays := [sample for sample in batch if not isinstance(sample, SawtkError)]:
                with torch.no_grad():
                    outputs = self._model(torch.from_numpy(np.array(arrays)).to(self._device))
                decisions = Decisions(*(tensor.cpu() for tensor in outputs))
            yield [sample if isinstance(sample, SawtkError) else None for sample in batch], decisions

    def _build_empty_decisions(self) -> Decisions:
        return DecisionRule()(torch.empty(0, len(self.classes)), torch.empty(0))

    def _collect_inputs(self, inputs: Any, list_options: dict[str, Any]) -> tuple[list[Any], list[Any]]:
        """Return the entry of the `path` column for each sample, and the samples."""
        if self.num_features is not None:
            if option_names := [name for name, value in list_options.items() if value is not None]:
                raise SawtkError(f"{option_names[0]} does not apply to a model of features. Remove it.")
            return collect_features(inputs, self.num_features)
        if path := next(filter(is_feature_path, inputs if isinstance(inputs, list | tuple) else [inputs]), None):
            raise SawtkError(f"{path} is a NumPy file, but the model takes images. Pass image files or arrays.")
        images = collect_images(inputs, **list_options)
        return images, images

    def decode_inputs(
        self, inputs: Iterable[Any], evidence_queue: deque[Evidence] | None = None
    ) -> Iterable[np.ndarray | SawtkError]:
        """Return the samples that `iter_decisions` takes. A large image becomes its pooled features."""
        if self.num_features is not None:
            return inputs
        if self.bag_reader:
            return iter_pooled_features(self._model.classifier, self.bag_reader, inputs, evidence_queue)
        return decode_images(inputs, self.image_size, self.intensity_ranges, self.keep_aspect_ratio)
