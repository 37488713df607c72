"""Cuts a large photo or a slide into a bag: all of its tiles, which share one label."""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from sawtk.errors import SawtkError
from sawtk.files.images.color import convert_to_8_bits
from sawtk.files.images.decode import (
    DECODER_VERSION,
    apply_orientation,
    open_image,
    read_in_memory_image,
    resolve_source,
    wrap_decode_errors,
)
from sawtk.files.images.intensity import IntensityRanges
from sawtk.files.images.readers import MAX_PIXELS, DecodedImage, OpenedImage
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.grid import TileGrid
from sawtk.slides.readers.base import Box, Reader, Size
from sawtk.slides.slide import Slide, iter_tiles, open_slide
from sawtk.slides.tissue import detect_tissue, select_tissue_tiles

_HASHED_SLIDE_BYTES = 2**20


class _DecodedReader(Reader):
    """Reads an image from the one decoder, which accepts arrays and applies a model's intensity ranges."""

    def __init__(self, image: DecodedImage, ranges: IntensityRanges) -> None:
        self._image = apply_orientation(convert_to_8_bits(image.raster, ranges), image.orientation)
        self.level_sizes = [self._image.size]

    def read_window(self, level: int, box: Box) -> np.ndarray:
        x, y, width, height = box
        return np.asarray(self._image.crop((x, y, x + width, y + height)).convert("RGB"))

    def close(self) -> None:
        self._image = Image.Image()


@dataclass(frozen=True)
class Bag:
    """An open image, and the level-0 `boxes` `[T, (x, y, width, height)]` of its tiles."""

    slide: Slide
    boxes: np.ndarray

    def iter_tiles(self, indices: Iterable[int]) -> Iterator[np.ndarray]:
        """Yield the tiles at `indices`. A corrupt one raises `SawtkError`, since it may be the one that decides."""
        for tile in iter_tiles(self.slide, (self.boxes[index] for index in indices)):
            if isinstance(tile, SawtkError):
                raise tile
            yield tile


@dataclass(frozen=True)
class BagReader:
    """Reads photos and slides as tiles of `image_size` pixels. `ranges` apply to high-depth photos."""

    tiling: BagTiling
    image_size: int
    ranges: IntensityRanges

    @contextmanager
    def open_bag(self, image: Any) -> Iterator[Bag]:
        """Open a path, a PIL image or an array. The tiles cover all of it, or all tissue of a slide."""
        with self._open_slide(image) as slide:
            grid = self._create_grid(slide.bounds, slide.scale)
            yield Bag(slide, grid.get_boxes(select_tissue_tiles(slide, grid, detect_tissue(slide))))

    def read_overview(self, image: Any, max_side: int) -> np.ndarray:
        with self._open_slide(image) as slide:
            return slide.read_thumbnail(max_side)

    @contextmanager
    def open_whole(self, path: str | os.PathLike[str], use_fixed_rule: bool = False) -> Iterator[OpenedImage]:
        """Like `open_image`, but a slide opens too, as a thumbnail of its levels."""
        if self._read_photo_size(path):
            with open_image(path, use_fixed_rule) as image:
                yield image
            return
        with self.open_bag(path) as bag:
            thumbnail = Image.fromarray(bag.slide.read_thumbnail(2 * self.image_size))
        yield OpenedImage(thumbnail.size, None, lambda _: DecodedImage(thumbnail))

    def hash_file(self, path: str | os.PathLike[str]) -> str:
        """Return a hash of a photo's bytes. A slide has gigabytes, so its start, size and timestamp are hashed."""
        is_photo = self._read_photo_size(path)
        with wrap_decode_errors(path), Path(path).open("rb") as file:
            if is_photo:
                return hashlib.file_digest(file, "sha256").hexdigest()
            status = os.fstat(file.fileno())
            return f"{hashlib.sha256(file.read(_HASHED_SLIDE_BYTES)).hexdigest()}-{status.st_size}-{status.st_mtime_ns}"

    def list_tile_keys(self, path: str) -> list[str]:
        """Return a cache key for each tile."""
        prefix = json.dumps([self.hash_file(path), self.tiling.to_dict(), self.ranges, DECODER_VERSION], sort_keys=True)
        if grid := self._read_photo_grid(path):
            return [f"{prefix}/{index}" for index in range(len(grid))]
        with self.open_bag(path) as bag:
            return [f"{prefix}/{box}" for box in bag.boxes.tolist()]

    def measure_side(self, path: str) -> float:
        """Return the length of the longer side, in tiles."""
        if not (grid := self._read_photo_grid(path)):
            with self._open_slide(path) as slide:
                grid = self._create_grid(slide.bounds, slide.scale)
        return float(np.divide(grid.bounds[2:], grid.box_size).max())

    def _create_grid(self, bounds: Box, scale: tuple[float, float]) -> TileGrid:
        tile_size, downsample = self.tiling.options.tile_size, self.tiling.downsample
        return TileGrid(bounds, tile_size, tile_size, (scale[0] * downsample, scale[1] * downsample))

    def _read_photo_size(self, path: str | os.PathLike[str]) -> Size | None:
        """Return the size in the header, or None if the file needs a slide reader or is unreadable."""
        if not (self.tiling.options.bands or self.tiling.options.value_range):
            with suppress(SawtkError), open_image(path) as image:
                return image.size if math.prod(image.size) <= MAX_PIXELS else None
        return None

    def _read_photo_grid(self, path: str) -> TileGrid | None:
        """Return the grid before any EXIF rotation, if the header suffices to count the tiles."""
        options = self.tiling.options
        if options.target_mpp or options.tissue == "on" or options.tissue_masks:
            return None
        return self._create_grid((0, 0, *size), (1, 1)) if (size := self._read_photo_size(path)) else None

    def _open_slide(self, image: Any) -> Slide:
        options = self.tiling.options
        # A coarser tile needs the same area of tissue, so that a small biopsy keeps its tiles.
        min_fraction = options.min_tissue_fraction / self.tiling.downsample**2
        options = dataclasses.replace(options, tile_size=self.image_size, min_tissue_fraction=min_fraction)
        if not isinstance(image := resolve_source(image), str | os.PathLike):
            with wrap_decode_errors(f"the input {type(image).__name__}"):
                if options.bands or options.value_range:
                    raise SawtkError("the model applies bands and value_range, which needs a file. Pass its path.")
                return Slide(Path("image"), _DecodedReader(read_in_memory_image(image), self.ranges), options)
        # Only a slide reader knows the resolution in a TIFF's metadata.
        if options.target_mpp or not self._read_photo_size(image):
            return open_slide(image, options)
        with open_image(image) as opened_image:
            reader = _DecodedReader(opened_image.read(max(opened_image.size)), self.ranges)
            return Slide(Path(image), reader, options)
