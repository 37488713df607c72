"""Checks the slide arguments of `fit`, and converts them into the config of a `SlideTiles` dataset."""

import dataclasses
import reprlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.options import TileOptions
from sawtk.workflows.fit.inputs import resolve_paths

TILE_OPTION_NAMES = [field.name for field in dataclasses.fields(TileOptions)]
ANNOTATION_OPTION_NAMES = [field.name for field in dataclasses.fields(AnnotationOptions)]
TILE_LIMIT_NAMES = ["max_labeled_tiles", "max_unlabeled_tiles"]


def check_slide_arguments(
    inputs: Mapping[str, Any], slide_inputs: Mapping[str, Any], slide_options: Mapping[str, Any]
) -> None:
    """Raise `SawtkError` unless the arguments describe either images or annotated slides."""
    valid_names = TILE_OPTION_NAMES + ANNOTATION_OPTION_NAMES + TILE_LIMIT_NAMES
    for name in slide_options:
        if name not in valid_names:
            raise make_unknown_name_error("argument of fit", name, valid_names)
    if slide_inputs["slides"] is None:
        if inputs["labeled"] is None:
            raise SawtkError("fit has no labeled data. Pass --labeled, or --slides and --annotations.")
        other_options = {name: value for name, value in slide_options.items() if name not in TILE_OPTION_NAMES}
        _reject_arguments({**slide_inputs, **other_options}, "needs --slides. Remove it, or pass --slides.")
        if slide_options.get("tile_size") is None:
            _reject_arguments(slide_options, "needs --slides or --tile-size. Remove it, or pass one of those.")
        return
    _reject_arguments(
        inputs, "cannot be combined with --slides. Pass unannotated slides to --slides, and others to --val-slides."
    )
    if not slide_inputs["annotations"]:
        raise SawtkError("--slides needs --annotations. For one label per slide, use --labeled with --tile-size.")


def _reject_arguments(arguments: Mapping[str, Any], reason: str) -> None:
    for name, value in arguments.items():
        if value is not None:
            raise SawtkError(f"--{name.replace('_', '-')} {reason}")


def build_slide_data(
    slide_inputs: Mapping[str, Any],
    read_options: Mapping[str, Any],
    slide_options: Mapping[str, Any],
    seed: int,
    work_dir: Path,
) -> dict[str, Any]:
    """Return the keys of the `data` config. A tile limit of None is derived from the time limit later."""
    paths = {name: _resolve_sources(name, argument, work_dir) for name, argument in slide_inputs.items()}
    labeling = {name: slide_options[name] for name in ANNOTATION_OPTION_NAMES if name in slide_options}
    if isinstance(mask_classes := labeling.get("mask_classes"), Mapping):  # A config's keys must be strings.
        labeling["mask_classes"] = [f"{value}={name}" for value, name in mask_classes.items()]
    return {
        "type": "SlideTiles",
        "files": {**paths, **read_options},
        "tiles": select_tile_options(slide_options),
        "labeling": labeling,
        **{name: slide_options.get(name) for name in TILE_LIMIT_NAMES},
        "seed": seed,
    }


def select_tile_options(slide_options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the fields of `TileOptions` among `slide_options`, as a config holds them."""
    options = {name: slide_options[name] for name in TILE_OPTION_NAMES if name in slide_options}
    if options.get("tissue_masks"):
        options["tissue_masks"] = str(Path(options["tissue_masks"]).expanduser().absolute())
    return options


def _resolve_sources(name: str, argument: Any, work_dir: Path) -> list[str] | None:
    if argument is None:
        return None
    if not (paths := resolve_paths(argument)):
        raise SawtkError(f"{name} must be a path or a list of paths, but is {reprlib.repr(argument)}.")
    for path in paths:
        if work_dir.resolve().is_relative_to(Path(path).resolve()):
            raise SawtkError(
                f"The work directory {work_dir} is inside {path}, so its outputs would be read as {name}. "
                "Choose another --work-dir."
            )
    return paths
