"""Loads the large photos or slides of a `fit` that must pool their tiles."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from sawtk.datasets import Splits
from sawtk.errors import SawtkError
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import resolve_options
from sawtk.workflows.fit.inputs import has_features
from sawtk.workflows.fit.options import FitOptions
from sawtk.workflows.fit.slide_inputs import select_tile_options


def require_tiles(options: FitOptions, labeled: Any, tiles: Mapping[str, Any]) -> FitOptions:
    """Return `options` for a model that pools tiles. `tiles` has the fields of `TileOptions` that the user set."""
    if has_features(labeled):
        raise SawtkError("labeled holds features, which have no tiles. Remove --tile-size, or pass images.")
    if options.requires_training:
        raise SawtkError(
            "--tile-size with --labeled fits a probe on a frozen backbone, without gradient steps. "
            "Remove --finetune and the --cfg-options that concern training."
        )
    tiles = select_tile_options(tiles)
    tiling = BagTiling(TileOptions(**tiles))
    options = options.with_data(type="LargeImageFiles", tiles=tiles)
    return dataclasses.replace(options, tiling=tiling, has_fixed_scale=tiling.options.target_mpp not in ("auto", None))


def resolve_tiling(options: FitOptions, splits: Splits) -> FitOptions:
    """Return `options` with tiles in microns if a labeled file is a slide, and otherwise in pixels."""
    if options.tiling is None or not splits.names:
        return options
    paths = [splits.names[row] for row in splits.labeled.rows]
    return dataclasses.replace(options, tiling=BagTiling(resolve_options(paths, options.tiling.options)))
