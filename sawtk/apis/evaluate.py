"""The entry point `sawtk.evaluate`, which scores a model on labeled images or annotated slides."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from sawtk.config.io import import_modules
from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.files.listings.read_options import ReadOptions
from sawtk.options import check_options
from sawtk.runtime.device import select_device_config
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.options import TileOptions
from sawtk.slides.sources import PathArguments, find_slide_sources
from sawtk.workflows.evaluate.model import EvaluatedModel
from sawtk.workflows.evaluate.outputs import check_output_directory
from sawtk.workflows.evaluate.run import run_evaluation
from sawtk.workflows.evaluate.slide_selection import EvaluatedTileModel
from sawtk.workflows.evaluate.slides import run_slide_evaluation

_ANNOTATION_OPTION_NAMES = [field.name for field in dataclasses.fields(AnnotationOptions)]
_TILE_OPTION_NAMES = [field.name for field in dataclasses.fields(TileOptions)]


def evaluate(
    run: str | Path,
    labeled: Any = None,
    out_dir: str | Path | None = None,
    *,
    slides: PathArguments = None,
    annotations: PathArguments = None,
    compare: str | Path | None = None,
    include_unlabeled: bool = False,
    image_root: str | Path | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    group_by: int | str = "auto",
    extra_classes: Sequence[str] = (),
    prior: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    custom_imports: Sequence[str] = (),
    seed: int = 0,
    **slide_options: Any,
) -> dict[str, Any]:
    """Score a model on the labeled images that it was not trained on, and return the contents of `metrics.json`.

    Args:
        run: A work directory or a checkpoint.
        labeled: As in `fit`: class directories, list files, .npz files, or `(images, labels[, groups])`.
        out_dir: Receives `metrics.json`, `errors.csv`, `left_out.csv` and `report.html`. None writes no file.
        slides, annotations: Instead of `labeled`, as in `fit`. The metrics are then those of tiles, and also have
            `area`, `slides` and `errors`, which has a message for each unreadable slide or tile.
        compare: A second run. Its training images are left out too.
        include_unlabeled: Also score the images that training used without their labels.
        image_root, path_column, label_column, group_column, group_by, extra_classes: See `ReadOptions`.
        prior, device, precision, custom_imports: See `load`. They apply to both models.
        seed: The seed of the bootstrap.
        slide_options: The fields of `AnnotationOptions`, and the `tile_options` of `segment`.
    """
    _check_sources(labeled, slides, annotations, slide_options)
    paths = [run] if compare is None else [run, compare]
    for name, path in zip(("run", "compare"), paths, strict=False):
        if not isinstance(path, str | os.PathLike):
            raise SawtkError(f"{name} is a {type(path).__name__}. Pass the path of a work directory or a checkpoint.")
    if not isinstance(seed, int) or seed < 0:
        raise SawtkError(f"seed is {seed!r}. Pass an integer of at least 0.")
    env_options: dict[str, Any] = {"device": device, "precision": precision}
    check_options("evaluate", EnvOptions, env_options)
    output_directory = None if out_dir is None else Path(out_dir).expanduser()
    if output_directory:
        check_output_directory(output_directory)
    import_modules(custom_imports)
    device_config = select_device_config(EnvOptions(**env_options))
    options = ReadOptions(
        image_root=str(Path(image_root).expanduser().absolute()) if image_root else None,
        path_column=path_column,
        label_column=label_column,
        group_column=group_column,
        group_by=group_by,
        extra_classes=extra_classes,
    )
    if slides is not None:
        annotation_options = AnnotationOptions(
            **{name: slide_options.pop(name) for name in _ANNOTATION_OPTION_NAMES if name in slide_options}
        )
        sources = find_slide_sources(slides, annotations, slide_options.get("tissue_masks"), options)
        tile_models = [EvaluatedTileModel(path, device_config, prior, sources, slide_options) for path in paths]
        return run_slide_evaluation(
            tile_models, sources, annotation_options, options.extra_classes, output_directory, include_unlabeled, seed
        )
    models = [EvaluatedModel(path, device_config, prior) for path in paths]
    return run_evaluation(models, labeled, options, output_directory, include_unlabeled, seed)


def _check_sources(labeled: Any, slides: PathArguments, annotations: PathArguments, options: dict[str, Any]) -> None:
    for name in options:
        if name not in (valid_names := _ANNOTATION_OPTION_NAMES + _TILE_OPTION_NAMES):
            raise make_unknown_name_error("option", name, [*valid_names, *(evaluate.__kwdefaults__ or ())])
        if slides is None:
            raise SawtkError(f"{name} applies only to --slides. Remove --{name.replace('_', '-')}.")
    if (labeled is None) == (slides is None) or (slides is None) != (annotations is None):
        raise SawtkError("Pass either labeled images, or both --slides and --annotations.")
