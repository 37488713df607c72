"""Finds the usable tiles of each slide, and their labels, from its thumbnail and its annotations."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from sawtk.datasets.dataset import NO_LABEL
from sawtk.datasets.slide_tiles_digest import compute_slide_digest, get_modification_time
from sawtk.errors import SawtkError
from sawtk.files.listings.read_options import ReadOptions
from sawtk.files.outputs import protect_output
from sawtk.slides.annotations import tile_labels
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.annotations.reader import collect_class_names, read_annotations
from sawtk.slides.annotations.regions import Annotations
from sawtk.slides.grid import TileGrid, create_grid
from sawtk.slides.options import DEFAULT_TARGET_MPP, TileOptions
from sawtk.slides.slide import open_slide, resolve_options
from sawtk.slides.source_mpp import apply_listed_mpp, check_source_mpp_keys
from sawtk.slides.sources import SlideSource, find_slide_sources
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles, write_tissue_overlay

TISSUE_DIRECTORY = "tissue"


@dataclass
class SlideFiles(ReadOptions):
    """Each source is one path or a list of them. `annotations` covers both `slides` and `val_slides`."""

    slides: str | list
    annotations: str | list
    val_slides: str | list | None = None


@dataclass(frozen=True, eq=False)
class IndexedSlide:
    """A slide's N labeled and unlabeled tiles, in row order.

    Attributes:
        options: The options to open it with.
        boxes: `[N, 4]`, the x, y, width and height in level-0 pixels.
        labels: `[N]`, a class index or `NO_LABEL`.
        regions_without_tiles: The class and location of each annotated region that labels no tile.
    """

    source: SlideSource
    options: TileOptions
    digest: str
    modification_time: int
    size: tuple[int, int]
    is_scanned: bool
    grid: TileGrid
    boxes: np.ndarray
    labels: np.ndarray
    is_validation: bool
    regions_without_tiles: Sequence[tuple[str, str]] = ()

    @property
    def grid_indices(self) -> np.ndarray:
        """`[N, 2]`, the column and row. A last column or row that overlaps the previous one has that one's index."""
        return ((self.boxes[:, :2] - self.grid.bounds[:2] + 0.5) / self.grid.step).astype(int)


@dataclass(frozen=True)
class SlideIndex:
    """The usable slides. `errors` has the cause for each unusable one, and `excluded_slides` for each other one."""

    classes: tuple[str, ...]
    options: TileOptions
    slides: list[IndexedSlide]
    errors: dict[str, str]
    excluded_slides: dict[str, str]
    notes: list[str]


def index_slides(
    files: SlideFiles, options: TileOptions, annotation_options: AnnotationOptions, overlay_directory: str | None
) -> SlideIndex:
    """Index each slide, and write its tissue overlay. An invalid annotation raises, but an unusable slide does not."""
    sources, validation_paths, excluded_slides = _find_sources(files, options)
    if options.target_mpp == "auto" and any(source.source_mpp for source in sources):
        options = dataclasses.replace(options, target_mpp=DEFAULT_TARGET_MPP)
    options = resolve_options([source.path for source in sources], options)
    errors: dict[str, str] = {}
    annotations_by_slide: dict[IndexedSlide, Annotations | None] = {}
    for source in tqdm(sources, "indexing slides", unit="slide", leave=False, disable=None):
        try:
            slide = _index_tissue(source, options, source.path in validation_paths, overlay_directory)
        except SawtkError as error:
            errors[source.path] = str(error)
            continue
        paths = source.annotation_paths
        for path in paths:
            protect_output(path)
        annotations_by_slide[slide] = (
            read_annotations(paths, slide.size, slide.grid.bounds, annotation_options) if paths else None
        )
    if not annotations_by_slide:
        raise SawtkError(f"None of the {len(errors)} slide(s) is usable. {next(iter(errors.values()))}")
    classes = collect_class_names(filter(None, annotations_by_slide.values()), files.extra_classes)
    notes: list[str] = []
    slides = [
        _label_slide(slide, annotations, classes, annotation_options, notes) if annotations else slide
        for slide, annotations in annotations_by_slide.items()
    ]
    _check_distinct_content(slides)
    return SlideIndex(tuple(classes), options, slides, errors, excluded_slides, notes)


def _find_sources(files: SlideFiles, options: TileOptions) -> tuple[list[SlideSource], set[str], dict[str, str]]:
    """Return the slides to use, the paths of those for validation, and the reason for excluding each other one."""
    training, validation = (
        [item] if isinstance(item, str) else list(item or ()) for item in (files.slides, files.val_slides)
    )
    sources = find_slide_sources(training + validation, files.annotations, options.tissue_masks, files)
    check_source_mpp_keys(options, sources)
    validation_paths: set[str] = set()
    if validation:
        has_list = any(Path(path).suffix.lower() in (".csv", ".tsv", ".txt") for path in validation)
        list_options = ReadOptions(
            image_root=files.image_root, path_column=files.path_column if has_list else None, group_by="none"
        )
        validation_paths = {source.path for source in find_slide_sources(validation, options=list_options)}
    validation_groups = {source.group for source in sources if source.path in validation_paths}
    excluded_slides = {}
    for source in sources:
        if source.path in validation_paths:
            if not source.annotation_paths:
                excluded_slides[source.path] = "It is a validation slide without annotations."
        elif source.group in validation_groups:
            if source.annotation_paths:
                raise SawtkError(
                    f"The patient {source.group!r} has the annotated training slide {source.path} and a validation "
                    "slide. Put all of a patient's slides in either --slides or --val-slides."
                )
            excluded_slides[source.path] = "It shares a patient with a validation slide."
    sources = [source for source in sources if source.path not in excluded_slides]
    return sorted(sources, key=lambda source: source.stem), validation_paths, excluded_slides


def _index_tissue(
    source: SlideSource, options: TileOptions, is_validation: bool, overlay_directory: str | None
) -> IndexedSlide:
    """Return the slide with its tissue tiles, all unlabeled."""
    options = apply_listed_mpp(options, source)
    with open_slide(source.path, options) as slide:
        grid = create_grid(slide)
        mask = detect_tissue(slide)
        indices = select_tissue_tiles(slide, grid, mask, allow_empty=True)
        if overlay_directory:
            write_tissue_overlay(Path(overlay_directory, f"{source.stem}.jpg"), slide, grid, mask, indices)
        if not len(indices) and not source.annotation_paths:
            select_tissue_tiles(slide, grid, mask)  # It raises the error for a slide without tissue.
    return IndexedSlide(
        source=source,
        options=options,
        digest=compute_slide_digest(source.path),
        modification_time=get_modification_time(source.path),
        size=slide.size,
        is_scanned=slide.is_scanned,
        grid=grid,
        boxes=grid.get_boxes(indices),
        labels=np.full(len(indices), NO_LABEL),
        is_validation=is_validation,
    )


def _label_slide(
    slide: IndexedSlide, annotations: Annotations, classes: Sequence[str], options: AnnotationOptions, notes: list[str]
) -> IndexedSlide:
    """Return `slide` with its labeled tiles, in tissue or not. Ignored and conflicting tiles leave the pool."""
    boxes = slide.grid.get_boxes()
    labels = tile_labels.label_tiles(annotations, boxes, classes, options.min_label_fraction)
    is_tissue = np.isin(encode_positions(boxes), encode_positions(slide.boxes))
    is_pool = is_tissue & np.isin(labels, (tile_labels.UNANNOTATED, tile_labels.PARTIAL)) & (not slide.is_validation)
    is_used = is_pool | (labels >= 0)
    if skipped_text := annotations.format_skipped_counts():
        notes.append(f"{slide.source.stem}: some annotation objects are not read ({skipped_text}).")
    if conflict_count := int((labels == tile_labels.CONFLICT).sum()):
        notes.append(f"{slide.source.stem}: {conflict_count} tile(s) with several classes are not used.")
    regions = tile_labels.find_regions_without_tiles(annotations, boxes, labels, classes)
    return dataclasses.replace(
        slide,
        boxes=boxes[is_used],
        labels=np.maximum(labels[is_used], NO_LABEL),
        regions_without_tiles=[(region.class_name, region.location) for region in regions],
    )


def encode_positions(boxes: np.ndarray) -> np.ndarray:
    """Return one int64 per box, which is unique for its x and y."""
    return (boxes[:, 1].astype(np.int64) << 32) + boxes[:, 0]


def _check_distinct_content(slides: Sequence[IndexedSlide]) -> None:
    paths_by_digest: dict[str, str] = {}
    for slide in slides:
        if (first_path := paths_by_digest.setdefault(slide.digest, slide.source.path)) != slide.source.path:
            raise SawtkError(
                f"{slide.source.path} is a copy of {first_path}, so one slide could be both trained on and scored. "
                "Remove one of them."
            )
