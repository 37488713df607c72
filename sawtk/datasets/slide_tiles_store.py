"""The images of a tile dataset, which are read from their slides when they are indexed."""

import functools
import itertools
import math
import threading
import weakref
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sawtk.datasets.dataset import NO_LABEL
from sawtk.datasets.slide_tiles_index import IndexedSlide
from sawtk.errors import SawtkError
from sawtk.files.cache import RowCache, compute_short_hash
from sawtk.files.threads import map_in_threads
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import Slide, open_slide

MAX_OPEN_SLIDES = 32
MAX_OPEN_PIXELS = 2**28
"""The limit for the open images that are not scans, since an ordinary image is decoded whole."""
_CHECKED_BATCH_SIZE = 256


@dataclass(eq=False)
class TileStore:
    """A `RowStore` of uint8 tiles `[n, image_size, image_size, 3]` that holds only their coordinates.

    Attributes:
        slide_indices: `[n]`, each row's index in `slides`.
        tile_indices: `[n]`, each row's index among the tiles of its slide.
        errors: The cause for each slide or tile that could not be used, by name.
        notes: Sentences on how the tiles were selected.
        classes_in_blocks: The classes on only one slide or patient, whose groups are spatial blocks.
    """

    slides: Sequence[IndexedSlide]
    slide_indices: np.ndarray
    tile_indices: np.ndarray
    options: TileOptions
    image_size: int
    errors: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    classes_in_blocks: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._open_slides: dict[IndexedSlide, Slide] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, _close_slides, self._open_slides)

    def __len__(self) -> int:
        return len(self.slide_indices)

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        rows = np.asarray(range(len(self))[rows] if isinstance(rows, slice) else rows, int)
        images = np.empty((rows.size, self.image_size, self.image_size, 3), np.uint8)
        order = np.argsort(rows.ravel())  # Rows are sorted by slide and position.
        for index, result in zip(order, self._read_tiles(rows.ravel()[order].tolist()), strict=True):
            if isinstance(result, SawtkError):
                raise result
            images[index] = result
        return images.reshape(rows.shape + images.shape[1:])

    def iter_tiles(self) -> Iterator[tuple[IndexedSlide, int]]:
        """Yield each row's slide, and its index among the tiles of that slide."""
        return zip(map(self.slides.__getitem__, self.slide_indices.tolist()), self.tile_indices.tolist(), strict=True)

    @functools.cached_property
    def boxes(self) -> np.ndarray:
        """`[n, 4]`, the x, y, width and height in level-0 pixels."""
        return np.array([slide.boxes[index] for slide, index in self.iter_tiles()]).reshape(-1, 4)

    @functools.cached_property
    def labels(self) -> np.ndarray:
        return np.array([slide.labels[index] for slide, index in self.iter_tiles()], int)

    @functools.cached_property
    def names(self) -> list[str]:
        return ["{} (x={}, y={})".format(slide.source.path, *slide.boxes[index]) for slide, index in self.iter_tiles()]

    @functools.cached_property
    def keys(self) -> list[str]:
        """Hashes of the slide's content, the box and the options that determine the pixels."""
        options = [self.options.tile_size, self.image_size, self.options.bands, self.options.value_range]
        texts = (f"{slide.digest}/{slide.boxes[index].tolist()}/{options}" for slide, index in self.iter_tiles())
        return [compute_short_hash(text.encode()).hex() for text in texts]

    def find_unreadable_rows(self, cache_directory: Path) -> dict[int, str]:
        """Read each tile that no earlier call has read, and return the error of each row that fails."""
        cache = RowCache(cache_directory / "readable-tiles", (1,), np.uint8)
        # A damaged copy of a slide can have the original's digest, so the modification time is part of the key.
        keys = [
            f"{key}/{slide.modification_time}" for key, (slide, _) in zip(self.keys, self.iter_tiles(), strict=True)
        ]
        rows = [row for row, key in enumerate(keys) if key not in cache]
        errors: dict[int, str] = {}
        for start in tqdm(range(0, len(rows), _CHECKED_BATCH_SIZE), "checking tiles", leave=False, disable=None):
            batch = rows[start : start + _CHECKED_BATCH_SIZE]
            results = zip(batch, self._read_tiles(batch), strict=True)
            errors |= {row: str(result) for row, result in results if isinstance(result, SawtkError)}
            readable_keys = [keys[row] for row in batch if row not in errors]
            cache.append(readable_keys, np.ones((len(readable_keys), 1)))
        return errors

    def count_tiles(self, classes: Sequence[str]) -> list[list[Any]]:
        """Return the slide, patient, split, class, tile count and row count, per slide and class."""
        table = []
        for index, slide in enumerate(self.slides):
            row_labels = self.labels[self.slide_indices == index]
            for label, count in zip(*np.unique(slide.labels, return_counts=True), strict=True):
                split_name = "val" if slide.is_validation else "labeled"
                cells = ["unlabeled", None] if label == NO_LABEL else [split_name, classes[label]]
                counts = [int(count), int((row_labels == label).sum())]
                table.append([slide.source.stem, slide.source.patient, *cells, *counts])
        return table

    def _read_tiles(self, sorted_rows: Sequence[int]) -> list[np.ndarray | SawtkError]:
        results: list[np.ndarray | SawtkError] = []
        with self._lock:  # Another thread must not close a slide that is being read.
            for index, rows in itertools.groupby(sorted_rows, self.slide_indices.__getitem__):
                slide = self._open_slide(self.slides[index])
                read_tile = functools.partial(slide.read_model_input, image_size=self.image_size)
                results += map_in_threads(read_tile, self.boxes[list(rows)])
        return results

    def _open_slide(self, slide: IndexedSlide) -> Slide:
        """Return the open `slide`, and close the least recently used ones that exceed the limits."""
        open_slides = self._open_slides
        open_slides[slide] = (
            open_slides.pop(slide) if slide in open_slides else open_slide(slide.source.path, slide.options)
        )
        while len(open_slides) > 1 and (
            len(open_slides) > MAX_OPEN_SLIDES
            or sum(math.prod(item.size) for item in open_slides if not item.is_scanned) > MAX_OPEN_PIXELS
        ):
            open_slides.pop(next(iter(open_slides))).close()
        return open_slides[slide]


def _close_slides(open_slides: dict[IndexedSlide, Slide]) -> None:
    for slide in open_slides.values():
        slide.close()
