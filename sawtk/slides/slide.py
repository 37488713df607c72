"""An open slide or large photo: its geometry, and reading regions at any scale."""

import dataclasses
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.images.color import BACKGROUND_COLOR
from sawtk.files.images.decode import decode_image, wrap_decode_errors
from sawtk.files.threads import map_in_threads
from sawtk.slides.options import DEFAULT_TARGET_MPP, TileOptions, get_slide_stem
from sawtk.slides.readers.base import Box, Reader, Size, is_plausible_mpp
from sawtk.slides.readers.selection import SCANNER_SUFFIXES, is_tiff_file, open_reader

LEVEL_TOLERANCE = 1.01
MAX_UPSAMPLING = 16
MAX_BLOCK_PIXELS = 2**22
THUMBNAIL_SIDE = 2048
# Saturated, so that tissue detection selects the tiles there, and their errors are reported.
UNREADABLE_COLOR = (255, 0, 255)
_MIN_RETRY_SIDE = 128
_MAX_FAILED_READS = 1000


class Slide:
    """Use `open_slide`. All reading methods are thread-safe, and return uint8 RGB arrays `[height, width, 3]`.

    Attributes:
        size: The width and height of level 0.
        bounds: The scanned box, which is the whole image in most formats.
        origin: The corner of `bounds`, which is the origin of QuPath's coordinates.
        mpp: The horizontal and vertical microns per level-0 pixel, or None if unknown.
        options: The options, with `target_mpp` resolved.
        scale: The horizontal and vertical level-0 pixels per tile pixel.
        is_scanned: Whether the image is a color scan of a microscope slide.
        geotiff_tags: `(code, type, count, value)` of a GeoTIFF; see `geotiff.rescale_geotiff_tags`.
    """

    def __init__(self, path: Path, reader: Reader, options: TileOptions) -> None:
        self.path = path
        self.stem = get_slide_stem(path)
        self._reader = reader
        self.size = reader.level_sizes[0]
        self.bounds: Box = reader.bounds or (0, 0, *self.size)
        self.origin = self.bounds[:2]
        self.geotiff_tags = reader.geotiff_tags
        source_mpp = options.get_source_mpp(path)
        self.mpp = (source_mpp, source_mpp) if source_mpp else reader.mpp if is_plausible_mpp(reader.mpp) else None
        self.is_scanned = reader.is_scanner_format or (reader.is_slide and reader.is_rgb and self.mpp is not None)
        target_mpp = options.target_mpp
        if target_mpp == "auto":
            target_mpp = DEFAULT_TARGET_MPP if reader.is_slide or source_mpp else None
        self.options = dataclasses.replace(options, target_mpp=target_mpp)
        self.scale = (1.0, 1.0) if target_mpp is None else self._compute_scale(target_mpp)

    def _compute_scale(self, target_mpp: float) -> tuple[float, float]:
        if self.mpp is None:
            mpp = self._reader.mpp
            cause = (
                f"an implausible resolution of {max(mpp):.4g} microns per pixel" if mpp else "no resolution metadata"
            )
            raise SawtkError(
                f"it has {cause}. Pass its microns per pixel with --source-mpp, "
                "or train with --target-mpp none to use pixels."
            )
        description = f"{max(self.mpp):.4g} microns per pixel, coarser than target_mpp={target_mpp:g}"
        if max(self.mpp) > MAX_UPSAMPLING * target_mpp:
            raise SawtkError(
                f"it has {description} by over {MAX_UPSAMPLING} times. Correct --source-mpp or --target-mpp."
            )
        if max(self.mpp) > 1.05 * target_mpp:
            warnings.warn(f"{self.path} has {description}, so its tiles are upsampled.", stacklevel=1)
        return target_mpp / self.mpp[0], target_mpp / self.mpp[1]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._reader.close()

    def select_level(self, downsamples: tuple[float, float]) -> int:
        """Return the coarsest level whose downsamples are at most `LEVEL_TOLERANCE` times `downsamples`."""
        for level in range(len(self._reader.level_sizes) - 1, 0, -1):
            x_downsample, y_downsample = self._reader.get_downsamples(level)
            if x_downsample <= LEVEL_TOLERANCE * downsamples[0] and y_downsample <= LEVEL_TOLERANCE * downsamples[1]:
                return level
        return 0

    def read_region(self, box: Sequence[int] | np.ndarray, output_size: Size | None = None) -> np.ndarray:
        """Return the level-0 `box`, resized with antialiasing to `output_size` (width, height).

        Pixels outside the image are white. Corrupt data raises `SawtkError`.
        """
        x, y, width, height = map(int, box)
        return self._read_blocks((x, y, width, height), output_size or (width, height), max_failures=0)

    def read_tile(self, box: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.read_region(box, (self.options.tile_size, self.options.tile_size))

    def read_model_input(self, box: Sequence[int] | np.ndarray, image_size: int) -> np.ndarray:
        """Return the tile at `box`, resized to `image_size` as an ordinary image is for training and prediction."""
        tile = self.read_tile(box)
        return tile if len(tile) == image_size else decode_image(tile, image_size)

    def read_thumbnail(self, max_side: int = THUMBNAIL_SIDE) -> np.ndarray:
        """Return `bounds`, reduced to at most `max_side` pixels. Corrupt parts have `UNREADABLE_COLOR`."""
        width, height = self.bounds[2:]
        factor = min(1, max_side / max(width, height))
        output_size = max(1, round(width * factor)), max(1, round(height * factor))
        return self._read_blocks(self.bounds, output_size, _MAX_FAILED_READS)

    def _read_blocks(self, box: Box, output_size: Size, max_failures: int) -> np.ndarray:
        """Read `box` in blocks of at most `MAX_BLOCK_PIXELS`, so that memory use does not depend on its area."""
        level = self.select_level((box[2] / output_size[0], box[3] / output_size[1]))
        x_downsample, y_downsample = self._reader.get_downsamples(level)
        x, y = round(box[0] / x_downsample), round(box[1] / y_downsample)
        x_step = max(1, round(box[2] / x_downsample)) / output_size[0]
        y_step = max(1, round(box[3] / y_downsample)) / output_size[1]
        output = np.empty((output_size[1], output_size[0], 3), np.uint8)
        pending_blocks = [(0, 0, *output_size)]
        failure_count = 0
        while pending_blocks:
            left, top, right, bottom = pending_blocks.pop()
            width = max(1, round(right * x_step) - round(left * x_step))
            height = max(1, round(bottom * y_step) - round(top * y_step))
            is_divisible = right - left > 1 or bottom - top > 1
            if width * height <= MAX_BLOCK_PIXELS or not is_divisible:
                try:
                    pixels = self._read_padded(
                        level, (x + round(left * x_step), y + round(top * y_step), width, height)
                    )
                    output[top:bottom, left:right] = _resize_pixels(pixels, (right - left, bottom - top))
                    continue
                except SawtkError:
                    failure_count += 1
                    if failure_count > max_failures:
                        raise
                if max(width, height) <= _MIN_RETRY_SIDE or not is_divisible:
                    output[top:bottom, left:right] = UNREADABLE_COLOR
                    continue
            prefers_rows = height >= width or (self._reader.is_striped and width * height > MAX_BLOCK_PIXELS)
            if bottom - top > 1 and (prefers_rows or right - left == 1):
                middle = (top + bottom) // 2
                pending_blocks += [(left, middle, right, bottom), (left, top, right, middle)]
            else:
                middle = (left + right) // 2
                pending_blocks += [(middle, top, right, bottom), (left, top, middle, bottom)]
        return output

    def _read_padded(self, level: int, box: Box) -> np.ndarray:
        x, y, width, height = box
        level_width, level_height = self._reader.level_sizes[level]
        left, top, right, bottom = max(x, 0), max(y, 0), min(x + width, level_width), min(y + height, level_height)
        with wrap_decode_errors(f"{self.path} at x={x}, y={y} of level {level}"):
            if (right - left, bottom - top) == (width, height):
                return self._reader.read_window(level, box)
            pixels = np.full((height, width, 3), BACKGROUND_COLOR, np.uint8)
            if right > left and bottom > top:
                window = self._reader.read_window(level, (left, top, right - left, bottom - top))
                pixels[top - y : bottom - y, left - x : right - x] = window
            return pixels


def _resize_pixels(pixels: np.ndarray, size: Size) -> np.ndarray:
    height, width = pixels.shape[:2]
    # OpenCV averages areas only if neither axis is enlarged.
    if (reduced_size := (min(width, size[0]), min(height, size[1]))) != (width, height):
        pixels = cv2.resize(pixels, reduced_size, interpolation=cv2.INTER_AREA)
    return pixels if reduced_size == size else cv2.resize(pixels, size, interpolation=cv2.INTER_CUBIC)


def open_slide(path: str | os.PathLike[str], options: TileOptions | None = None) -> Slide:
    """Open a slide, or decode an ordinary image. Any failure raises a `SawtkError` that names `path`."""
    options = options or TileOptions()
    with wrap_decode_errors(path):
        reader = open_reader(Path(path), options)
        try:
            return Slide(Path(path), reader, options)
        except BaseException:
            reader.close()
            raise


def resolve_options(paths: Iterable[str | os.PathLike[str]], options: TileOptions) -> TileOptions:
    """Replace `target_mpp="auto"` with one value for all `paths`: 0.5 if any is a slide, and otherwise None."""
    if options.target_mpp != "auto":
        return options
    uses_microns = any(options.get_source_mpp(Path(path)) or _is_slide_file(Path(path), options) for path in paths)
    return dataclasses.replace(options, target_mpp=DEFAULT_TARGET_MPP if uses_microns else None)


def _is_slide_file(path: Path, options: TileOptions) -> bool:
    if path.suffix.lower() in SCANNER_SUFFIXES:
        return True
    try:
        with wrap_decode_errors(path):
            if not is_tiff_file(path):
                return False
            with closing(open_reader(path, options)) as reader:
                return reader.is_slide
    except SawtkError:  # `open_slide` reports an unreadable file.
        return False


def iter_tiles(slide: Slide, boxes: Iterable[Any]) -> Iterator[np.ndarray | SawtkError]:
    """Yield each box's tile, or its error, in order and in bounded memory. Row order is the fastest."""
    return map_in_threads(slide.read_tile, boxes)
