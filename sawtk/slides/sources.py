"""Finds slides, and matches annotation files to them by file stem. No pixels are read here."""

import math
import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sawtk.errors import SawtkError
from sawtk.files.listings.directories import find_images, has_image_suffix
from sawtk.files.listings.extra_columns import read_extra_columns
from sawtk.files.listings.groups import assign_groups
from sawtk.files.listings.labels import normalize_group
from sawtk.files.listings.listing import Listing, check_columns_exist, read_unlabeled_listing
from sawtk.files.listings.path_resolver import make_absolute_path
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.table import normalize_column_name
from sawtk.slides.file_names import (
    ANNOTATION_SUFFIXES,
    SlideNameIndex,
    find_associated_images,
    find_companion_images,
    get_stem_key,
    is_map_image,
)
from sawtk.slides.options import get_slide_stem
from sawtk.slides.readers.selection import SLIDE_SUFFIXES
from sawtk.slides.user_masks import list_mask_paths

PathArgument = str | os.PathLike[str]
PathArguments = PathArgument | Sequence[PathArgument] | None

# The output directory of an evaluation may be below the directory of the annotations.
_METRICS_FILE = "metrics.json"
_MPP_COLUMN_KEYS = ("sourcempp", "mpp")
_UNSUPPORTED_ANNOTATION_SUFFIXES = (".qpdata", ".ndpa", ".geojson.gz", ".geojson.zip", ".jpg", ".jpeg")


@dataclass(frozen=True)
class SlideSource:
    """One slide and the files that belong to it. All paths are absolute.

    Args:
        stem: The file name without its format suffix. It is unique among the slides, and names their outputs.
        patient: The slide's patient or group, from a list or from `ReadOptions.group_by`.
        source_mpp: The list's microns per pixel, which override the slide's metadata.
        annotation_paths: The arguments of `annotations.read_annotations`. Empty for an unannotated slide.
    """

    path: str
    stem: str
    patient: str | None = None
    source_mpp: float | None = None
    annotation_paths: tuple[str, ...] = ()

    @property
    def group(self) -> str:
        """The unit that a split keeps on one side: the patient, or else the slide."""
        return self.patient or self.stem


def find_slide_sources(
    slides: PathArguments,
    annotations: PathArguments = None,
    tissue_masks: PathArgument | None = None,
    options: ReadOptions | None = None,
) -> list[SlideSource]:
    """Return one record per slide, in the order of `slides`.

    Args:
        slides: Files, directories, or lists with the columns path and, optionally, patient (or group) and source_mpp.
        annotations: Files or directories. A file that matches no slide is an error.
        tissue_masks: As in `TileOptions`. Its files are neither slides nor annotations.
    """
    options = options or ReadOptions()
    annotation_files = [path for path in _find_files(annotations) if Path(path).name != _METRICS_FILE]
    mask_files = {str(path) for source in _resolve_arguments(tissue_masks) for path in list_mask_paths(source)}
    listings = _read_listings(_resolve_arguments(slides), options, annotation_files, mask_files)
    patients = {path: group for item in listings for path, group in zip(item.paths, item.groups, strict=True)}
    _check_stems(patients)
    resolutions = _read_resolutions(listings, options)
    index = SlideNameIndex(patients)
    if tissue_masks is not None:
        _check_shared_mask(Path(tissue_masks).expanduser(), index)
    matches = _match_annotations(index, [path for path in annotation_files if path not in mask_files], annotations)
    return [
        SlideSource(
            path,
            get_slide_stem(path),
            patient,
            resolutions.get(path),
            tuple(matches.get(path, ())),
        )
        for path, patient in patients.items()
    ]


def _resolve_arguments(arguments: PathArguments) -> list[str]:
    paths = []
    for argument in [arguments] if isinstance(arguments, str | os.PathLike) else arguments or ():
        paths.append(make_absolute_path(os.fspath(Path(argument).expanduser())))
        if not os.fspath(argument) or not Path(paths[-1]).exists():
            raise SawtkError(f"There is no file or directory {os.fspath(argument)!r}. Check the path.")
    return paths


def _find_files(arguments: PathArguments) -> list[str]:
    """Return the files among `arguments` and below its directories, without the data directories of MIRAX slides."""
    paths = []
    for source in _resolve_arguments(arguments):
        if not Path(source).is_dir():
            paths.append(source)
            continue
        skip_reasons: dict[str, str] = {}
        image_paths = [path for path, _, _ in find_images(source, skip_reasons)]
        other_paths = [path for path in skip_reasons if not Path(path).is_dir()]
        paths += sorted(path for path in image_paths + other_paths if not Path(path).name.startswith("."))
    side_directories = {Path(path).with_suffix("") for path in paths if path.lower().endswith(".mrxs")}
    return [path for path in dict.fromkeys(paths) if Path(path).parent not in side_directories]


def _is_slide_name(path: str) -> bool:
    return has_image_suffix(path) or path.lower().endswith((*SLIDE_SUFFIXES, ".qptiff"))


def _read_listings(
    sources: Sequence[str], options: ReadOptions, annotation_files: Collection[str], mask_files: Collection[str]
) -> list[Listing]:
    if not sources:
        raise SawtkError("slides is empty. Pass slide files, a directory of them, or a list of them.")
    files = {
        source: list(filter(_is_slide_name, _find_files(source)))
        for source in sources
        if Path(source).is_dir() or _is_slide_name(source)
    }
    image_paths = [path for paths in files.values() for path in paths]
    companions = find_companion_images(image_paths, {*annotation_files, *mask_files}) | find_associated_images(
        image_paths
    )
    # A subdirectory of tissue masks has no slides, even if some masks belong to slides that are not among `sources`.
    companions |= {path for path in mask_files if path not in sources and str(Path(path).parent) not in sources}
    listings = []
    for source in sources:
        if source not in files:
            listings.append(read_unlabeled_listing(source, options))
        elif not files[source]:
            raise SawtkError(f"{source} contains no slides. Pass slide files, a directory of them, or a list of them.")
        elif paths := [path for path in files[source] if path not in companions]:
            root = source if Path(source).is_dir() else str(Path(source).parent)
            listings.append(Listing(source, root, "directory", paths, [None] * len(paths), [None] * len(paths)))
    check_columns_exist(listings, options)
    # Subdirectories of slides are as often diagnoses or batches as patients, so "auto" uses only the lists' columns.
    assign_groups(listings, "none" if options.group_by == "auto" else options.group_by)
    return listings


def _check_stems(paths: Collection[str]) -> None:
    paths_by_key: dict[str, str] = {}
    for path in paths:
        if (first_path := paths_by_key.setdefault(get_stem_key(path), path)) != path:
            raise SawtkError(
                f"The slides {first_path} and {path} have the same stem {get_slide_stem(path)!r}, which identifies a "
                "slide's annotations and outputs. Rename one, or pass a list that has only one of them."
            )


def _read_resolutions(listings: Iterable[Listing], options: ReadOptions) -> dict[str, float]:
    resolutions: dict[str, float] = {}
    for listing in listings:
        if not (key := next((key for key in _MPP_COLUMN_KEYS if key in listing.column_keys), None)):
            continue
        columns = read_extra_columns([listing.source], options.image_root, options.path_column)
        cells = next(column.cells for column in columns if normalize_column_name(column.name) == key)
        for path, cell in zip(listing.paths, cells, strict=True):
            if not (text := normalize_group(cell)):
                continue
            value = float(text.replace(",", ".")) if re.fullmatch(r"\d*[.,]?\d+([eE][+-]?\d+)?", text) else math.nan
            if not 0 < value < math.inf or resolutions.setdefault(path, value) != value:
                raise SawtkError(
                    f"{listing.source}: the source_mpp of {path} is {cell!r}, but must be one positive number of "
                    "microns per pixel, equal in all lists. Correct it, or clear it to use the slide's metadata."
                )
    return resolutions


def _check_shared_mask(tissue_masks: Path, index: SlideNameIndex) -> None:
    """A mask file applies to all slides, so it must not be named after one of several."""
    if len(index.slide_paths) > 1 and tissue_masks.is_file() and (slide_path := index.find_slide(str(tissue_masks))):
        raise SawtkError(
            f"--tissue-masks {tissue_masks} is named after {slide_path}, but would apply to all "
            f"{len(index.slide_paths)} slides. Pass a directory with one mask per slide."
        )


def _match_annotations(index: SlideNameIndex, paths: Sequence[str], arguments: PathArguments) -> dict[str, list[str]]:
    """Return the files of each slide that has any."""
    explicit_paths = _resolve_arguments(arguments)
    paths = [path for path in paths if path not in index.slide_paths]
    paths = [path for path in paths if path in explicit_paths or not is_map_image(Path(path))]
    matches: dict[str, list[str]] = {}
    for path in paths:
        if not path.lower().endswith(ANNOTATION_SUFFIXES):
            continue
        if not (slide_path := index.find_slide(path)):
            raise SawtkError(
                f"{path} in --annotations matches no slide by its stem{index.format_suggestion(path)}. "
                "Name it after its slide, add that slide, or leave the file out."
            )
        matches.setdefault(slide_path, []).append(path)
    suffix_text = ", ".join(ANNOTATION_SUFFIXES)
    for path in paths:
        is_only_file = path.lower().endswith(_UNSUPPORTED_ANNOTATION_SUFFIXES) and (
            index.find_slide(path) not in (None, *matches)
        )
        if is_only_file or (path in explicit_paths and not path.lower().endswith(ANNOTATION_SUFFIXES)):
            raise SawtkError(f"{path} in --annotations has an unsupported format. Export it as one of {suffix_text}.")
    if explicit_paths and not matches:
        raise SawtkError(
            f"--annotations {' '.join(explicit_paths)} has no file ending in {suffix_text}, other than slides. "
            "Check the path."
        )
    return matches
