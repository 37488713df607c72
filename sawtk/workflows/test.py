"""Checks that a checkpoint matches a config, and scores it on the config's evaluation images."""

import itertools
from pathlib import Path
from typing import Any

from sawtk.backbones.tile_pooling import is_pooled
from sawtk.calibration.deployed import apply_calibration
from sawtk.calibration.state import Calibration
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.packing import apply_preprocessing, unpack_classifier
from sawtk.config.diff import diff_configs, restore_stored_defaults
from sawtk.config.io import CONFIG_FILE
from sawtk.config.schema import RunConfig
from sawtk.engine.sources import build_batch_source, load_image_source
from sawtk.errors import SawtkError
from sawtk.inference.evaluator import evaluate_split
from sawtk.runtime.preparation import prepare_model
from sawtk.runtime.process import setup_process
from sawtk.structures import DataInfo

# Keys of `model` that select only the initial weights or the layout of a training batch.
_TRAINING_ONLY_KEYS = (
    *("model.backbone.pretrained", "model.backbone.weights", "model.backbone.weights_prefix", "model.backbone.strict"),
    *("model.head_init", "model.split_batches", "model.labeled_view"),
)
_MISMATCH_REMEDY = f"Use the checkpoint's {CONFIG_FILE}."


def score_checkpoint(config: RunConfig, checkpoint_path: Path) -> dict[str, Any]:
    """Return the scores of the checkpoint's classifier, with the labeled counts and the evaluation split's name."""
    checkpoint = read_checkpoint(checkpoint_path)
    config = restore_stored_defaults(config, checkpoint)
    _check_model_config(config, checkpoint, checkpoint_path)
    device_config = setup_process(config.env_cfg)
    images = load_image_source(apply_preprocessing(config, checkpoint), device_config)
    classifier = apply_calibration(unpack_classifier(checkpoint), Calibration.from_checkpoint(checkpoint))
    classifier = prepare_model(classifier, device_config)
    has_pixels = images.splits.has_pixels
    takes_pixels = has_pixels and not is_pooled(config.model["backbone"])
    source = images if takes_pixels else build_batch_source(config, device_config, images, classifier.encoder)
    _check_data_info(source.info, checkpoint, checkpoint_path)
    if not len(source.splits.val):
        if images.splits.tiles:
            raise SawtkError("The config has no validation slides. Set data.files.val_slides, or use sawtk evaluate.")
        noun, key = ("images", "data.files.val") if has_pixels else ("rows", "data.val")
        raise SawtkError(f"The config's data has no evaluation {noun}. Set {key}, or use sawtk predict.")
    scores = evaluate_split(classifier, source, config.val_evaluator)
    return scores | {"labeled_counts": list(source.info.labeled_counts), "evaluated_on": source.splits.val_name}


def _check_model_config(config: RunConfig, checkpoint: dict[str, Any], path: Path) -> None:
    """Reject a changed `model` option, which would have no effect on the checkpoint's classifier."""
    stored_config = {"model": checkpoint["config"]["model"]}
    requested_config = {"model": config.model}
    if differences := diff_configs(stored_config, requested_config, _TRAINING_ONLY_KEYS):
        raise SawtkError(f"Checkpoint {path} differs from the config in {differences[0]}. {_MISMATCH_REMEDY}")


def _check_data_info(info: DataInfo, checkpoint: dict[str, Any], path: Path) -> None:
    """Reject data whose classes, class order or image size differ from the checkpoint's."""
    for index, (stored_name, data_name) in enumerate(itertools.zip_longest(checkpoint["classes"], info.classes)):
        if stored_name != data_name:
            raise SawtkError(
                f"Checkpoint {path} is for other classes: it has classes[{index}]={stored_name!r}, "
                f"but the config's data has classes[{index}]={data_name!r}. {_MISMATCH_REMEDY}"
            )
    stored_image_size = checkpoint["preprocessing"]["image_size"]
    if stored_image_size != info.image_size:
        raise SawtkError(
            f"Checkpoint {path} has image_size={stored_image_size}, but the config has image_size={info.image_size}. "
            f"{_MISMATCH_REMEDY}"
        )
