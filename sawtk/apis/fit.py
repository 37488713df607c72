"""The entry point `sawtk.fit`, which trains a classifier on a user's images without a config."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from sawtk.collectives import ignore_process_group
from sawtk.inference.acquisition import DEFAULT_LABEL_BUDGET, check_label_budget
from sawtk.inference.predictor import Predictor
from sawtk.options import Positive, check_value
from sawtk.runtime.process import setup_process
from sawtk.slides.sources import PathArguments
from sawtk.workflows.fit.backbones import build_backbone_configs
from sawtk.workflows.fit.inputs import has_features
from sawtk.workflows.fit.large_images import require_tiles
from sawtk.workflows.fit.options import FitOptions, parse_env_options
from sawtk.workflows.fit.overrides import split_overrides
from sawtk.workflows.fit.run import run_fit
from sawtk.workflows.fit.slide_inputs import build_slide_data, check_slide_arguments


@ignore_process_group()
def fit(
    labeled: Any = None,
    unlabeled: Any = None,
    val: Any = None,
    work_dir: str | Path = "work_dirs/fit",
    *,
    slides: PathArguments = None,
    annotations: PathArguments = None,
    val_slides: PathArguments = None,
    image_root: str | Path | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    group_by: int | str = "auto",
    extra_classes: Sequence[str] = (),
    backbone: str | Path | Sequence[str | Path] | None = None,
    weights: str | Path | None = None,
    image_size: int | None = None,
    finetune: bool | None = None,
    time_limit: float = 600,
    label_budget: int = DEFAULT_LABEL_BUDGET,
    flip: bool = True,
    colour: bool = True,
    seed: int = 0,
    cache_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    log_fn: Callable[[str], object] = print,
    **slide_options: Any,
) -> Predictor:
    """Compare backbones, views and methods on held-out labels, then train the best combination on all of them.

    Args:
        labeled: Class directories or list files, or a tuple `(images, labels)` or `(images, labels, groups)`.
            Precomputed features `[N, D]` can replace the images, as can an .npz file the whole argument.
        unlabeled: Directories or list files, or images, or features.
        val: Like `labeled`. Without it, the comparison uses folds of the labeled images.
        work_dir: An earlier fit's results there are moved to `previous/`, and its caches are reused.
        slides: Instead of `labeled`: slide files, directories of them, or lists with path and optionally patient.
            Unusable slides and tiles are left out, logged and listed in `left_out.csv`.
        annotations: Files or directories, matched to `slides` and `val_slides` by stem.
        val_slides: Like `slides`. Without them, the comparison holds out slides or patients.
        image_root, path_column, label_column, group_column, group_by, extra_classes: See `ReadOptions`.
        backbone: timm names or weights files to compare. The default is DINOv2-S, ResNet-18 and DINOv2-B.
        weights: A local file for the one backbone.
        image_size: The default is 224, or 140 for small images, rounded to the patch sizes of the backbones.
        finetune: Whether to train the backbone too. The default compares both, if there is time.
        time_limit: In seconds. The search tries only what fits into it.
        label_budget: The number of unlabeled images to suggest for labeling.
        flip: False never mirrors an image. Otherwise held-out images decide.
        colour: False never changes an image's colors.
        cache_dir: For decoded images and features. The default is `cache` in `work_dir`.
        overrides: Config keys, dotted or nested, applied to each candidate that supports them.
        log_fn: Called with each progress message.
        slide_options: The fields of `TileOptions`, such as `tile_size` and `target_mpp`, those of `AnnotationOptions`,
            `max_labeled_tiles` (per class and slide) and `max_unlabeled_tiles` (per slide).
            With `labeled`, `tile_size` gives a model that pools the tiles of each large photo or slide.
    """
    check_value("time_limit", Positive, time_limit)
    check_label_budget(label_budget)
    overrides = overrides or {}
    device_config = setup_process(parse_env_options(overrides))
    read_options = {
        "image_root": image_root and str(Path(image_root).expanduser().absolute()),
        "path_column": path_column,
        "label_column": label_column,
        "group_column": group_column,
        "group_by": group_by,
        "extra_classes": extra_classes,
    }
    data: dict[str, Any] = {"type": "ImageFiles", "files": read_options, "image_size": image_size}
    inputs = {"labeled": labeled, "unlabeled": unlabeled, "val": val}
    slide_inputs = {"slides": slides, "annotations": annotations, "val_slides": val_slides}
    check_slide_arguments(inputs, slide_inputs, slide_options)
    if slides is not None:
        data |= build_slide_data(slide_inputs, read_options, slide_options, seed, Path(work_dir))
    if cache_dir:
        data["cache_dir"] = str(Path(cache_dir).absolute())
    sorted_overrides = split_overrides(overrides)
    if finetune is None:
        finetune = sorted_overrides.trains_backbone
    if finetune is None and sorted_overrides.training and not has_features(labeled):
        finetune = device_config.device.type == "cuda"
    backbones = list(map(sorted_overrides.apply_to_backbone, build_backbone_configs(backbone, weights)))
    options = FitOptions(
        work_dir=Path(work_dir).absolute(),
        backbones=[config for index, config in enumerate(backbones) if config not in backbones[:index]],
        has_default_backbones=not backbone,
        data=data,
        finetune=None if finetune is None else bool(finetune),
        flip=flip,
        color=colour,
        seed=seed,
        time_limit=time_limit,
        overrides=overrides,
        log_fn=log_fn,
        label_budget=label_budget,
    )
    if slides is None and slide_options.get("tile_size") is not None:
        options = require_tiles(options, labeled, slide_options)
    return run_fit(inputs, options, device_config)
