"""Maps the classes of slides and large images."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from sawtk.checkpoints.format import find_checkpoint, read_checkpoint
from sawtk.config.io import import_modules
from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError
from sawtk.options import check_options
from sawtk.runtime.device import select_device_config
from sawtk.slides.sources import find_slide_sources
from sawtk.workflows.segment.resume import check_output_directory, check_output_names
from sawtk.workflows.segment.run import MapOptions, SlideResult, iter_slide_results
from sawtk.workflows.segment.tile_model import build_tile_model


def segment(
    run: str | Path,
    slides: str | Path | Sequence[str | Path],
    out_dir: str | Path,
    *,
    stride: int | None = None,
    smoothing: float = 0,
    label_budget: int = 10,
    prior: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    custom_imports: Sequence[str] = (),
    on_result: Callable[[SlideResult], None] | None = None,
    **tile_options: Any,
) -> list[SlideResult]:
    """Classify the tissue tiles of each slide, write its maps and areas to `out_dir`, and return a result per slide.

    A slide is skipped if its outputs are from the same model, options and file. Only unmodified outputs are replaced.

    Args:
        run: A work directory, or a checkpoint.
        slides: Files, directories, or lists with the column `path` and, optionally, `source_mpp`.
        stride: The distance between tiles, in tile pixels. The default is the tile size, which gives no overlap.
        smoothing: The standard deviation, in tile sizes, of a Gaussian filter on the probabilities.
        label_budget: The number of tiles to suggest for annotation on each slide.
        prior: As in `load`, like `device`, `precision` and `custom_imports`. `estimate` is estimated per slide.
        on_result: Receives each slide's result as soon as it is finished, and is responsible for its `errors`.
            Without it, any fault raises `SawtkError` after all other slides are finished.
        tile_options: `source_mpp`, `bands`, `value_range`, `tissue`, `tissue_masks` and `min_tissue_fraction`. A model
            that was trained on ordinary images also takes `tile_size`, and needs `target_mpp` for scanned slides.
    """
    options = MapOptions(stride, smoothing, label_budget)
    env_options: dict[str, Any] = {"device": device, "precision": precision}
    check_options("segment", EnvOptions, env_options)
    slides = [slides] if isinstance(slides, str | os.PathLike) else list(slides)
    output_directory = Path(out_dir).expanduser()
    check_output_directory(output_directory, slides)
    sources = find_slide_sources(slides, tissue_masks=tile_options.get("tissue_masks"))
    check_output_names(sources)
    import_modules(custom_imports)
    with find_checkpoint(run).open("rb") as file:
        model_digest = hashlib.file_digest(file, "sha256").hexdigest()
    device_config = select_device_config(EnvOptions(**env_options))
    model = build_tile_model(read_checkpoint(run), device_config, sources, tile_options, prior)
    results = []
    for result in iter_slide_results(model, model_digest, sources, output_directory, options):
        results.append(result)
        if on_result:
            on_result(result)
    if not on_result and (failures := [result for result in results if result.errors]):
        raise SawtkError(f"{len(failures)} of {len(results)} slide(s) had errors. The first: {failures[0].errors[0]}")
    return results
