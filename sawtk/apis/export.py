"""Exports a run's classifier to ONNX."""

from collections.abc import Sequence
from pathlib import Path

from sawtk.checkpoints.format import read_checkpoint
from sawtk.config.io import import_modules
from sawtk.errors import SawtkError
from sawtk.workflows.export import ExportResult, export_onnx


def export(
    run: str | Path,
    out: str | Path,
    custom_imports: Sequence[str] = (),
    details: bool = False,
    prior: str | None = None,
) -> float:
    """Write a run's classifier as ONNX, and return the largest difference between onnxruntime and PyTorch.

    Nothing is written if their outputs differ by more than 1e-3. The input `images` is uint8 RGB
    `[batch, S, S, 3]`, and the output `probabilities` is `[batch, K]`. The graph includes normalization and any
    test-time correction. The metadata hold `classes`, `preprocessing` and, unless the model pads, `image_size`, as
    JSON. Weights near or above 2 GiB in total are written to `<out>.data`.

    A model of precomputed features has the input `features`, float32 `[batch, D]`, and the metadata `classes` and
    `num_features`.

    Args:
        details: Add the outputs `confidence`, `unknown_score` and `label`, each `[batch]`. `label` is a class index, or
            -1 where the model abstains. A model with thresholds always has them.
        prior: `balanced` or `pool`. The default is the model's own. The metadata hold it as `prior`, and any `targets`.
    """
    return export_run(run, out, custom_imports, details, prior).max_difference


def export_run(
    run: str | Path, out: str | Path, custom_imports: Sequence[str], details: bool, prior: str | None
) -> ExportResult:
    """Like `export`, but return a description of the file."""
    if Path(out).suffix.lower() != ".onnx":
        raise SawtkError(f"The output path is {out}, expected the suffix .onnx. Change the file name.")
    import_modules(custom_imports)
    return export_onnx(read_checkpoint(run), Path(out), details, prior)
