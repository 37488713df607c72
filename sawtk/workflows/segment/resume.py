"""Names a slide's outputs, protects the files that they would replace, and records which outputs are up to date."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from sawtk.errors import SawtkError
from sawtk.files.atomic import wrap_write_errors, write_json
from sawtk.files.outputs import is_replaceable
from sawtk.slides.file_names import get_segment_record_path, get_stem_key
from sawtk.slides.options import TileOptions
from sawtk.slides.sources import SlideSource
from sawtk.slides.user_masks import find_mask_path

OUTPUT_SUFFIXES = (".geojson", ".csv", ".tiff", ".png", ".areas.csv", ".to_annotate.geojson")


class SlideOutputs:
    """The output `paths` of one slide by suffix, and the hidden record `.<stem>.segment.json`.

    Args:
        settings: Plain data that identifies the model and every other option that affects the outputs.
    """

    def __init__(
        self, source: SlideSource, options: TileOptions, output_directory: Path, settings: dict[str, Any]
    ) -> None:
        self.paths = {suffix: output_directory / f"{source.stem}{suffix}" for suffix in OUTPUT_SUFFIXES}
        self._slide_path = Path(source.path).resolve()
        self._record_path = get_segment_record_path(output_directory, source.stem)
        source_mpp = options.get_source_mpp(Path(source.path))
        inputs = [settings, options.to_checkpoint(), source_mpp, _describe_input_files(source, options.tissue_masks)]
        self._key = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()

    def read_result(self) -> dict[str, Any] | None:
        """Return what `write_record` stored, if it was for the same inputs and no output has been deleted since."""
        record = self._read_record()
        is_current = record.get("key") == self._key and all(path.is_file() for path in self.paths.values())
        return record.get("result") if is_current else None

    def write_record(self, result: dict[str, Any] | None) -> None:
        """Mark the outputs as up to date or, with None, as incomplete."""
        write_json(self._record_path, {"slide": str(self._slide_path), "key": self._key, "result": result})

    def check_replaceable(self) -> None:
        """Raise `SawtkError` unless each output is absent, or is an unmodified output for this slide."""
        remedy = "Choose another --out-dir, or move that file."
        recorded_slide = Path(self._read_record().get("slide", self._slide_path))
        is_other_slide = recorded_slide.exists() and not recorded_slide.samefile(self._slide_path)
        for path in self.paths.values():
            with wrap_write_errors(path):
                if not path.exists():
                    continue
                if path.samefile(self._slide_path):
                    raise SawtkError(f"The output {path} would replace the slide itself. Choose another --out-dir.")
                if is_other_slide:
                    raise SawtkError(f"{path} is the output for another slide, {recorded_slide}. {remedy}")
                if not path.is_file() or not is_replaceable(path.resolve()):
                    raise SawtkError(
                        f"{path} exists, and was edited, used for training or not written by segment. {remedy}"
                    )

    def _read_record(self) -> dict[str, Any]:
        with suppress(OSError, ValueError):
            if isinstance(record := json.loads(self._record_path.read_bytes()), dict):
                return record
        return {}


def check_output_directory(output_directory: Path, slides: Sequence[str | Path]) -> None:
    """Reject a directory whose outputs a later run would take for slides."""
    if output_directory.exists() and not output_directory.is_dir():
        raise SawtkError(f"out_dir is {output_directory}, which is a file. Choose another --out-dir.")
    for argument in slides:
        if output_directory.resolve().is_relative_to(Path(argument).expanduser().resolve()):
            raise SawtkError(
                f"out_dir is {output_directory}, but must be outside the slide directory {argument}, where the maps "
                "would be taken for slides. Choose another --out-dir."
            )


def check_output_names(sources: Sequence[SlideSource]) -> None:
    """Reject slides such as a.svs and a.areas.svs, whose outputs have equal names."""
    sources_by_name: dict[tuple[str, str], SlideSource] = {}
    for source in sources:
        for name in (source.stem + suffix for suffix in OUTPUT_SUFFIXES):
            other = sources_by_name.setdefault((get_stem_key(name), Path(name).suffix), source)
            if other is not source:
                raise SawtkError(f"{other.path} and {source.path} both have the output {name}. Rename one of them.")


def _describe_input_files(source: SlideSource, tissue_masks: str | None) -> list[tuple[Any, ...]]:
    """Return the path, size and times of each file of the slide, and of its mask. Hashing a slide would be slow."""
    slide_path = Path(source.path).resolve()
    paths = [slide_path]
    if mask_path := find_mask_path(Path(source.path), tissue_masks):
        paths.append(mask_path.resolve())
    # These formats keep their pixels in other files.
    if slide_path.suffix.lower() == ".mrxs":
        paths += sorted(slide_path.with_suffix("").glob("*"))
    elif slide_path.suffix.lower() in (".vms", ".vmu"):
        paths += sorted(path for path in slide_path.parent.iterdir() if path.suffix.lower() in (".jpg", ".ngr"))
    try:
        # Unlike the modification time, the change time cannot be preserved by a copy.
        return [
            (str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
            for path, stat in zip(paths, map(os.stat, paths), strict=True)
        ]
    except OSError as error:
        raise SawtkError(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from error
