"""A dataset of the tiles of whole slides or large images. Annotations label some, and the other tissue is the pool."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.datasets.dataset import NO_LABEL, Dataset, Split, Splits
from sawtk.datasets.folds import sample_pool
from sawtk.datasets.slide_tiles_index import SlideFiles, SlideIndex, index_slides
from sawtk.datasets.slide_tiles_sampling import assign_tile_groups, find_single_group_labels, sample_tiles
from sawtk.datasets.slide_tiles_store import TileStore
from sawtk.errors import SawtkError
from sawtk.files.cache import compute_short_hash
from sawtk.options import Count, ImageSize, NonNegativeInt, to_dataclass
from sawtk.registry import DATASETS
from sawtk.slides.annotations.options import AnnotationOptions
from sawtk.slides.options import TileOptions


@DATASETS.register_module()
class SlideTiles(Dataset):
    """Tiles that are read from their slides on demand. The classes are the sorted classes of the annotations.

    Args:
        files: A `SlideFiles`, as a dict.
        tiles: A `TileOptions`, as a dict. A checkpoint stores it for prediction.
        labeling: An `AnnotationOptions`, as a dict.
        image_size: The side to which each tile is resized. The default is `tiles.tile_size`.
        max_labeled_tiles: Sample at most this many tiles per class and slide, also of the validation slides.
        max_unlabeled_tiles: Sample at most this many unannotated tiles per slide.
        max_pool_size: Use a sample of this many of the unannotated tiles of all slides.
        seed: The seed of the samples per slide.
        slide_index: The result of `build_index` for the same options, which avoids computing it again.
        overlay_directory: The directory for the tissue overlays. In a run it is `<work_dir>/tissue`.
    """

    def __init__(
        self,
        files: SlideFiles,
        tiles: TileOptions | None = None,
        labeling: AnnotationOptions | None = None,
        image_size: ImageSize | None = None,
        max_labeled_tiles: Count | None = None,
        max_unlabeled_tiles: NonNegativeInt | None = 2000,
        max_pool_size: Count | None = None,
        seed: int = 0,
        *,
        slide_index: SlideIndex | None = None,
        overlay_directory: str | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.files: SlideFiles = to_dataclass(SlideFiles, files)
        self.tile_options: TileOptions = to_dataclass(TileOptions, tiles)
        self.annotation_options: AnnotationOptions = to_dataclass(AnnotationOptions, labeling)
        self.image_size = image_size or self.tile_options.tile_size
        self.max_labeled_tiles = max_labeled_tiles
        self.max_unlabeled_tiles = max_unlabeled_tiles
        self.max_pool_size = max_pool_size
        self.seed = seed
        self.slide_index = slide_index
        self.overlay_directory = overlay_directory

    def build_index(self) -> SlideIndex:
        return index_slides(self.files, self.tile_options, self.annotation_options, self.overlay_directory)

    def load(self) -> Splits:
        index = self.slide_index or self.build_index()
        has_validation = any(slide.is_validation for slide in index.slides)
        block_labels = [] if has_validation else find_single_group_labels(index.slides)
        store, groups = self._sample_rows(index, block_labels)
        errors_by_row = store.find_unreadable_rows(Path(self.cache_dir))
        rows = np.setdiff1d(np.arange(len(store)), list(errors_by_row))
        store = dataclasses.replace(
            store,
            slide_indices=store.slide_indices[rows],
            tile_indices=store.tile_indices[rows],
            errors=index.errors | {store.names[row]: error for row, error in errors_by_row.items()},
            classes_in_blocks=[index.classes[label] for label in block_labels],
        )
        all_tiles = Split(np.arange(len(store)), store.labels)
        is_validation = np.array([slide.is_validation for slide in index.slides])[store.slide_indices]
        labeled = all_tiles[~is_validation & (store.labels != NO_LABEL)]
        _check_splits(index.classes, labeled, bool(self.files.val_slides) and not is_validation.any(), store.errors)
        splits = Splits(
            classes=index.classes,
            images=store,
            labeled=labeled,
            unlabeled=all_tiles[store.labels == NO_LABEL],
            val=all_tiles[is_validation],
            val_name="validation",
            digest=compute_short_hash("".join(store.keys).encode()).hex(),
            names=store.names,
            groups=[groups[row] for row in rows],
            given_groups=[slide.source.group for slide, _ in store.iter_tiles()],
            keys=store.keys,
            left_out=store.errors | index.excluded_slides,
            notes=store.notes,
            tiles=store,
        )
        return dataclasses.replace(splits, unlabeled=sample_pool(splits, self.max_pool_size or len(store)))

    def _sample_rows(self, index: SlideIndex, block_labels: Sequence[int]) -> tuple[TileStore, list[str | None]]:
        """Return the sampled tiles outside the gaps between blocks, and their groups."""
        samples, groups = [], []
        eligible_labels, gap_count = [], 0
        for slide in index.slides:
            tile_groups = assign_tile_groups(slide, block_labels)
            is_eligible = np.array([group is not None for group in tile_groups], bool)
            samples.append(
                sample_tiles(slide, is_eligible, self.max_labeled_tiles, self.max_unlabeled_tiles, self.seed)
            )
            groups += [tile_groups[tile_index] for tile_index in samples[-1]]
            eligible_labels.append(slide.labels[is_eligible])
            gap_count += int((slide.labels[~is_eligible] != NO_LABEL).sum())
        slide_indices = np.repeat(np.arange(len(samples)), list(map(len, samples)))
        store = TileStore(index.slides, slide_indices, np.concatenate(samples), index.options, self.image_size)
        store.notes += index.notes + self._describe_samples(np.concatenate(eligible_labels), store.labels)
        if block_labels:
            names = ", ".join(repr(index.classes[label]) for label in block_labels)
            store.notes.append(
                f"Only one slide or patient has the class {names}, so its slides are split into spatial blocks, and "
                f"held-out scores are optimistic. One-tile gaps between the blocks omit {gap_count} labeled tile(s)."
            )
        return store, groups

    def _describe_samples(self, eligible_labels: np.ndarray, sampled_labels: np.ndarray) -> list[str]:
        notes = []
        for kind, limit, unit in (
            ("labeled", self.max_labeled_tiles, "class and slide"),
            ("unlabeled", self.max_unlabeled_tiles, "slide"),
        ):
            eligible_count, sampled_count = (
                int(((labels == NO_LABEL) == (kind == "unlabeled")).sum())
                for labels in (eligible_labels, sampled_labels)
            )
            if sampled_count < eligible_count:
                notes.append(
                    f"Using a random {sampled_count} of the {eligible_count} {kind} tiles: at most {limit} per {unit}. "
                    f"For more, raise --max-{kind}-tiles (data.max_{kind}_tiles in a config)."
                )
        return notes


def _check_splits(classes: Sequence[str], labeled: Split, lacks_validation: bool, errors: dict[str, str]) -> None:
    cause = (
        f" {len(errors)} slide(s) or tile(s) are unusable; the first: {next(iter(errors.values()))}" if errors else ""
    )
    if len(classes) < 2:
        raise SawtkError(
            f"The annotations have the classes {list(classes)}, expected at least two. Unannotated tissue is "
            f"unlabeled, so also annotate regions of another class, such as normal tissue.{cause}"
        )
    if missing_classes := [name for label, name in enumerate(classes) if label not in labeled.labels]:
        raise SawtkError(
            f"No training tile has the class {', '.join(map(repr, missing_classes))}. Annotate a larger region of it "
            f"on a training slide, or lower --tile-size, --target-mpp or --min-label-fraction.{cause}"
        )
    if lacks_validation:
        raise SawtkError(f"The validation slides have no labeled tile. Annotate them, or omit --val-slides.{cause}")
