"""The entry point `sawtk.calibrate`."""

import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sawtk.calibration.targets import build_targets
from sawtk.collectives import ignore_process_group
from sawtk.config.io import import_modules
from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError
from sawtk.files.listings.read_options import ReadOptions
from sawtk.options import check_options
from sawtk.runtime.device import select_device_config
from sawtk.workflows.calibrate import CalibrationChange, CalibrationResult, calibrate_run
from sawtk.workflows.recalibrate import recalibrate_model


@ignore_process_group()
def calibrate(
    run: str | Path,
    *,
    min_recall: Mapping[str, float] | None = None,
    min_precision: float | Mapping[Any, float] | None = None,
    prior: str | None = None,
    reset: bool = False,
    val: Any = None,
    include_unlabeled: bool = False,
    device: str = "auto",
    precision: str = "auto",
    custom_imports: Sequence[str] = (),
    **list_options: Any,
) -> CalibrationResult:
    """Store an operating point and a default prior in a model, and return what they achieve and cost.

    New targets replace all earlier ones. Without any, the stored targets are applied again. Without any argument but
    `run`, nothing is written. An unreachable target raises `SawtkError`, and changes nothing.

    Args:
        min_recall: The fraction to find of each named class.
        min_precision: The fraction of all given labels that must be correct, or that fraction per class name. In a
            mapping, the key None stands for all labels.
        prior: `balanced` or `pool`, the class prior that the model's probabilities assume by default.
        reset: Remove the targets and their thresholds.
        val: Labeled data in any form that `fit` reads. The calibration is refitted on it, and it replaces the stored
            held-out predictions. Training images are left out.
        include_unlabeled: Also use the images of `val` that training used without their labels.
        device, precision, custom_imports: See `load`.
        list_options: The fields of `ReadOptions`, such as `image_root` and `group_by`, for reading `val`.
    """
    targets = build_targets(min_recall, min_precision)
    if reset and targets:
        raise SawtkError(
            "reset is set together with a target. New targets replace the earlier ones, so remove --reset."
        )
    if prior == "estimate":
        raise SawtkError("prior is 'estimate', but a model stores a fixed prior. Use 'balanced' or 'pool'.")
    env_options: dict[str, Any] = {"device": device, "precision": precision}
    check_options("calibrate", EnvOptions, env_options)
    if image_root := list_options.get("image_root"):
        list_options["image_root"] = str(Path(image_root).expanduser().absolute())
    check_options("calibrate", ReadOptions, list_options)
    options = ReadOptions(**list_options)
    refit = None
    if val is not None:
        import_modules(custom_imports)
        device_config = select_device_config(EnvOptions(**env_options))
        refit = functools.partial(
            recalibrate_model,
            val=val,
            options=options,
            include_unlabeled=include_unlabeled,
            device_config=device_config,
        )
    elif include_unlabeled or options != ReadOptions():
        raise SawtkError("An option for reading labeled images is set, but val is not. Pass --val, or remove it.")
    return calibrate_run(run, CalibrationChange(targets if targets or reset else None, prior, refit))
