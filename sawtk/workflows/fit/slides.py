"""Loads the tiles of slides for `fit`, as many as its time limit allows."""

import dataclasses
import json
import time
from typing import cast

import numpy as np

from sawtk.datasets import ImageSource
from sawtk.datasets.dataset import NO_LABEL
from sawtk.datasets.slide_tiles import SlideTiles
from sawtk.datasets.slide_tiles_index import SlideIndex
from sawtk.datasets.slide_tiles_sampling import find_tile_limit
from sawtk.engine.sources import build_dataset, load_image_source
from sawtk.randomness import derive_seed
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.backbones import create_size_rounder
from sawtk.workflows.fit.budget import TimeBudget
from sawtk.workflows.fit.members import Member, MemberFeatures
from sawtk.workflows.fit.options import FitOptions
from sawtk.workflows.fit.selection import FOLD_CACHE_DIRECTORY

LABELED_SHARE = 0.35
"""The fraction of the time limit in which the first backbone embeds the labeled and validation tiles."""
UNLABELED_SHARE = 0.5
"""The same for the pool. The search samples it again if less time is left."""
MAX_LABELED_COUNT = 10_000
MAX_UNLABELED_COUNT = 100_000
MIN_TILE_LIMIT = 5
TIMED_TILE_COUNT = 32


def load_slide_tiles(options: FitOptions, device_config: DeviceConfig) -> tuple[FitOptions, ImageSource]:
    """Index the slides and sample their tiles. Also return `options` with the image size and tile limits in `data`."""
    config = options.build_probe_config([{"backbone": backbone} for backbone in options.backbones])
    dataset = cast(SlideTiles, build_dataset(config))
    options = dataclasses.replace(options, varies_image_size=config.data["image_size"] is None and not options.finetune)
    round_size = create_size_rounder(options.backbones, config.data["image_size"])
    options = options.with_data(image_size=config.data["image_size"] or round_size(dataset.image_size))
    index = dataset.build_index()
    options = options.with_data(tiles=options.data["tiles"] | {"target_mpp": index.options.target_mpp})
    if missing_keys := [key for key in ("max_labeled_tiles", "max_unlabeled_tiles") if config.data[key] is None]:
        limits = _plan_tile_limits(index, options, device_config)
        options = options.with_data(**{key: limits[key] for key in missing_keys})
    config = options.build_probe_config([{"backbone": options.backbones[0]}])
    return options, load_image_source(config, device_config, slide_index=index)


def _plan_tile_limits(index: SlideIndex, options: FitOptions, device_config: DeviceConfig) -> dict[str, int]:
    """Return the limits per slide. The timing has its own plan, so that they change little when annotations grow."""
    arguments = [options.backbones[0], options.image_size, options.data["tiles"], str(device_config)]
    plan_key = derive_seed(json.dumps(arguments, sort_keys=True, default=repr))
    budget = TimeBudget(options.time_limit, 0, options.work_dir / FOLD_CACHE_DIRECTORY / f"tiles-{plan_key:x}.json")
    seconds = budget.decide("seconds per tile", lambda: _measure_tile_seconds(index, options, device_config, budget))
    tile_count = options.time_limit / seconds
    labeled_counts = [
        count for slide in index.slides for count in np.bincount(slide.labels[slide.labels != NO_LABEL]).tolist()
    ]
    unlabeled_counts = [int((slide.labels == NO_LABEL).sum()) for slide in index.slides]
    labeled_total = min(LABELED_SHARE * tile_count, MAX_LABELED_COUNT)
    unlabeled_total = max(min(UNLABELED_SHARE * tile_count, MAX_UNLABELED_COUNT), 2 * options.label_budget)
    return {
        "max_labeled_tiles": find_tile_limit(labeled_counts, labeled_total, MIN_TILE_LIMIT),
        "max_unlabeled_tiles": find_tile_limit(unlabeled_counts, unlabeled_total, MIN_TILE_LIMIT),
    }


def _measure_tile_seconds(
    index: SlideIndex, options: FitOptions, device_config: DeviceConfig, budget: TimeBudget
) -> float:
    """Return the time to embed a tile with the first backbone, and to read it twice: to check it and to embed it."""
    options = options.with_data(max_labeled_tiles=MIN_TILE_LIMIT, max_unlabeled_tiles=0)
    config = options.build_probe_config([{"backbone": options.backbones[0]}])
    images = load_image_source(config, device_config, slide_index=index)
    start_time = time.monotonic()
    tile_count = len(images.splits.images[:TIMED_TILE_COUNT])
    read_seconds = (time.monotonic() - start_time) / tile_count
    features = MemberFeatures(images, options, device_config, budget)
    return features.estimate_image_seconds([Member(0, options.image_size)]) + 2 * read_seconds
