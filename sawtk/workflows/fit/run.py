"""Runs the steps of `fit` in its work directory."""

import dataclasses
import shlex
import time
from collections.abc import Mapping
from typing import Any

from sawtk.checkpoints.work_dir import lock_work_dir, report_excluded_files
from sawtk.datasets import ImageSource, Splits
from sawtk.engine.sources import load_image_source
from sawtk.errors import SawtkError
from sawtk.inference.predictor import Predictor
from sawtk.reporting.slide_files import write_slide_summary
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.backbones import create_size_rounder
from sawtk.workflows.fit.candidates import LABELS_ONLY, METHODS, Recipe, get_method_name
from sawtk.workflows.fit.inputs import has_features, resolve_features, resolve_sources
from sawtk.workflows.fit.large_images import resolve_tiling
from sawtk.workflows.fit.options import FitOptions
from sawtk.workflows.fit.publish import publish_results
from sawtk.workflows.fit.results import check_work_dir_owner, train_selected
from sawtk.workflows.fit.selection import CandidateSearch
from sawtk.workflows.fit.slides import load_slide_tiles


def run_fit(inputs: Mapping[str, Any], options: FitOptions, device_config: DeviceConfig) -> Predictor:
    """Select, train and publish a model. `inputs` has the `labeled`, `unlabeled` and `val` arguments of `fit`."""
    start_time = time.monotonic()
    work_dir = options.work_dir
    with lock_work_dir(work_dir):
        publish_results(work_dir, options.log_fn)  # Completes a fit that was killed while it replaced the results.
        check_work_dir_owner(work_dir)
        load_data = load_fit_features if has_features(inputs["labeled"]) else load_fit_images
        if options.data["type"] == "SlideTiles":
            load_data = load_fit_slides
        options, images = load_data(inputs, options, device_config)
        _log_data(images.splits, options, device_config)
        search = CandidateSearch(images, options, device_config, start_time)
        selection = search.select_on_images() if images.splits.has_pixels else search.select_on_features()
        checkpoint = train_selected(selection, device_config, work_dir, options.log_fn)
    command, arguments = ("segment", "SLIDES --out-dir DIR") if images.splits.tiles else ("predict", "IMAGES")
    options.log_fn(
        f"The model and report.html are in {work_dir}. Next: sawtk {command} {shlex.quote(str(work_dir))} {arguments}"
    )
    return Predictor(checkpoint, device_config)


def load_fit_images(
    inputs: Mapping[str, Any], options: FitOptions, device_config: DeviceConfig
) -> tuple[FitOptions, ImageSource]:
    """Decode the images. Also return `options` with the paths of the splits and the image size in `data`."""
    paths = {name: resolve_sources(argument, name, options.work_dir / "inputs") for name, argument in inputs.items()}
    # `labeled` comes first because the order of the keys is part of a fold's cache key.
    options = options.with_data(files={"labeled": paths["labeled"], **options.data["files"], **paths})
    _check_training_overrides(options, has_pool=bool(paths["unlabeled"]))
    config = options.build_probe_config([{"backbone": backbone} for backbone in options.backbones])
    round_size = create_size_rounder(options.backbones, config.data["image_size"])
    images = load_image_source(config, device_config, round_size=round_size)
    varies_image_size = config.data["image_size"] is None and not options.finetune
    options = dataclasses.replace(resolve_tiling(options, images.splits), varies_image_size=varies_image_size)
    return options.with_data(image_size=len(images.splits.images[0])), images


def load_fit_features(
    inputs: Mapping[str, Any], options: FitOptions, device_config: DeviceConfig
) -> tuple[FitOptions, ImageSource]:
    """Load precomputed features. Also return `options` with the paths of their files in `data`."""
    if options.finetune or not options.has_default_backbones or options.data["image_size"]:
        raise SawtkError(
            "labeled holds features, so there is no backbone to choose or train. "
            "Remove --backbone, --weights, --image-size and --finetune, or pass images."
        )
    paths = {name: resolve_features(argument, name, options.work_dir / "inputs") for name, argument in inputs.items()}
    data = {"type": "FeatureFiles", **paths, "extra_classes": list(options.data["files"]["extra_classes"])}
    options = dataclasses.replace(options, data=data, backbones=[{"type": "Precomputed"}])
    _check_training_overrides(options, has_pool=bool(paths["unlabeled"]))
    return options, load_image_source(options.build_probe_config(None), device_config)


def load_fit_slides(
    inputs: Mapping[str, Any], options: FitOptions, device_config: DeviceConfig
) -> tuple[FitOptions, ImageSource]:
    """Load the tiles of the slides, whose paths are in `options.data` already."""
    _check_training_overrides(options, has_pool=False)
    options, images = load_slide_tiles(options, device_config)
    if len(images.splits.unlabeled):
        _check_training_overrides(options, has_pool=True, pool_remedy="pass --max-unlabeled-tiles 0")
    write_slide_summary(options.work_dir, images.splits, options.log_fn)
    return options, images


def _check_training_overrides(options: FitOptions, has_pool: bool, pool_remedy: str = "--unlabeled") -> None:
    """Reject invalid overrides before any image is embedded."""
    recipe: Recipe = "full" if options.finetune else "frozen"
    for method in METHODS if options.split_overrides.training else ():
        config = options.build_trained_config(options.backbones[0], recipe, method)
        if has_pool and method != LABELS_ONLY and get_method_name(config) == LABELS_ONLY:
            raise SawtkError(
                f"model.type='Supervised' cannot use unlabeled images. Remove that override, or {pool_remedy}."
            )


def _log_data(splits: Splits, options: FitOptions, device_config: DeviceConfig) -> None:
    report_excluded_files(options.work_dir, splits.left_out, options.log_fn)
    for note in splits.notes:
        options.log_fn(note)
    noun, size = ("images", f"at {options.image_size} px ") if splits.has_pixels else ("rows", "")
    noun = "tiles" if splits.tiles else noun
    options.log_fn(
        f"{len(splits.labeled)} labeled {noun} in {len(splits.classes)} classes, {len(splits.unlabeled)} unlabeled "
        f"and {len(splits.val)} for validation, {size}on {device_config}."
    )
