"""Loads a run's classifier for prediction."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sawtk.checkpoints.format import read_checkpoint
from sawtk.config.io import import_modules
from sawtk.config.schema import EnvOptions
from sawtk.inference.predictor import Predictor
from sawtk.options import check_options
from sawtk.runtime.device import select_device_config
from sawtk.slides.options import TileOptions


def load(
    run: str | Path,
    device: str = "auto",
    custom_imports: Sequence[str] = (),
    precision: str = "auto",
    prior: str | None = None,
    slide_options: Mapping[str, Any] | None = None,
) -> Predictor:
    """Load the classifier of a work directory or checkpoint. This needs no network access, config or training data.

    Args:
        device: `auto`, `cpu` or `cuda`.
        custom_imports: Modules to import, if the run uses a custom backbone.
        precision: `auto` is bfloat16 on hardware where it is faster. `float32` matches the ONNX file closely.
        prior: The class prior that the probabilities assume: `balanced`, `pool` (the estimate for `fit`'s unlabeled
            images) or `estimate` (estimated from the images of each call). The default is the model's own.
        slide_options: For a model that pools tiles, fields of `TileOptions` such as `source_mpp` and `tissue_masks`.
    """
    options: dict[str, Any] = {"device": device, "precision": precision}
    check_options("load", EnvOptions, options)
    check_options("slide_options", TileOptions, slide_options or {})
    import_modules(custom_imports)
    return Predictor(read_checkpoint(run), select_device_config(EnvOptions(**options)), prior, slide_options)
