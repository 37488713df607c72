"""Finds the hashes of a model's training images: in its checkpoint, or else from the files that its config names."""

import numpy as np

from sawtk.checkpoints.training_images import (
    TrainingImages,
    compact_digests,
    hash_group_names,
    hash_splits,
    trains_on_pool,
)
from sawtk.datasets.benchmark_base import Benchmark
from sawtk.datasets.download import list_missing_files
from sawtk.datasets.feature_files import FeatureFiles
from sawtk.datasets.file_entries import list_files
from sawtk.datasets.image_files import ImageFiles
from sawtk.errors import SawtkError
from sawtk.files.images.decode import DECODER_VERSION
from sawtk.registry import DATASETS
from sawtk.workflows.evaluate.model import EvaluatedModel


def find_training_images(model: EvaluatedModel, warnings: list[str]) -> TrainingImages | None:
    """Return the hashes, or None if they are unavailable. `warnings` receives each limit of the overlap check."""
    if initial_checkpoint := model.config.get("load_from"):
        warnings.append(f"{model.name} started from {initial_checkpoint}, whose training images were not checked.")
    if hashes := model.stored_hashes:
        if hashes.image_size and hashes.decoder_version != DECODER_VERSION:
            warnings.append(
                f"{model.name} was trained with the decoder {hashes.decoder_version}, and this is {DECODER_VERSION}. "
                "A training image whose pixels differ between them is not recognized."
            )
        return hashes
    try:
        return _hash_configured_data(model)
    except SawtkError as error:
        warnings.append(
            f"The overlap with the training images of {model.name} could not be checked, so the scores may be too "
            f"high. Its checkpoint has no hashes, and its data cannot be read: {error}"
        )
        return None


def _hash_configured_data(model: EvaluatedModel) -> TrainingImages:
    """Hash the data of the model's config, without downloading or caching anything."""
    dataset = DATASETS.build(model.config["data"])
    includes_pool = trains_on_pool(model.config)
    if isinstance(dataset, ImageFiles):
        return _hash_image_files(model, dataset, includes_pool)
    if not isinstance(dataset, Benchmark | FeatureFiles):
        raise SawtkError(f"data.type={model.config['data']['type']!r} is a custom dataset.")
    if isinstance(dataset, Benchmark) and (missing_files := list_missing_files(dataset.directory, dataset.files)):
        raise SawtkError(f"{dataset.directory} lacks {missing_files[0]}.")
    return hash_splits(dataset.load(), includes_pool)


def _hash_image_files(model: EvaluatedModel, dataset: ImageFiles, includes_pool: bool) -> TrainingImages:
    entries_by_split = list_files(dataset.files, {}, [])
    image_size = model.predictor.image_size

    def hash_split(split_name: str) -> np.ndarray:
        results = model.hash_inputs([entry.path for entry in entries_by_split[split_name]], image_size)
        for result in results:
            if isinstance(result, SawtkError) and split_name == "labeled":  # Training skips an unreadable pool image.
                raise result
        return compact_digests(result for result in results if isinstance(result, str))

    return TrainingImages(
        labeled=hash_split("labeled"),
        unlabeled=hash_split("unlabeled") if includes_pool else compact_digests([]),
        val=hash_split("val"),
        groups=hash_group_names({entry.group for entry in entries_by_split["labeled"] if entry.group}),
        image_size=image_size,
    )
