"""Decodes image files into a cache on disk.

The cache key is a hash of a file's bytes, not its path or timestamp. That costs one read of each file per run, but
a modified file never gets a stale entry, and a file that was moved into a class directory is not decoded again.
"""

import hashlib
import json
import math
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError

from sawtk.errors import SawtkError
from sawtk.files.cache import HASH_BYTES, CachedRows, RowCache, compute_short_hash
from sawtk.files.images.color import convert_to_8_bits, split_alpha
from sawtk.files.images.decode import (
    DECODER_VERSION,
    get_jpeg_min_side,
    open_image,
    pad_to_square,
    resize_image,
    wrap_decode_errors,
)
from sawtk.files.images.intensity import IntensityRanges, SampleKind, estimate_range, measure_extrema
from sawtk.files.images.readers import MAX_PIXELS, OpenedImage, read_header
from sawtk.files.threads import map_in_threads

FilePath = str | os.PathLike[str]
ImageOpener = Callable[[FilePath, bool], AbstractContextManager[OpenedImage]]

# Decoded images are stored in batches of this size, which bounds the work lost when the process is killed.
BATCH_BYTES = 8 * 2**20
LARGE_FILE_BYTES = 2**24
SMALL_FILE_BYTES = 2**16
# Distinct files can collide after resizing if the result has fewer gray levels than this.
MIN_DISTINCT_LEVELS = 4


@dataclass(frozen=True)
class LoadedImages:
    """`rows`, `indices` and `digests` have one entry per readable image, in the order of the input paths."""

    rows: CachedRows
    indices: list[int]
    """Indices into the input paths, for selecting labels and groups."""
    digests: list[str]
    """Equal if the decoded pixels are equal, unless quantization removed a difference between the files."""
    errors_by_path: dict[str, str]
    """The one-line error message of each unreadable path."""
    intensity_ranges: IntensityRanges


class FileAccess(NamedTuple):
    """Replaces `open_image` and the hash of a file, for formats that the decoder rejects, in a cache of its own."""

    open_file: ImageOpener
    hash_file: Callable[[FilePath, bool], str]
    cache_subdirectory: Path


def load_cached_images(
    paths: Sequence[FilePath],
    image_size: int,
    cache_dir: FilePath,
    progress_callback: Callable[[int, int], object] | None = None,
    intensity_ranges: IntensityRanges | Literal["measure"] = "measure",
    training_labels: Sequence[str | None] = (),
    keep_aspect_ratio: bool = False,
    access: FileAccess | None = None,
) -> LoadedImages:
    """Decode the files that are not cached, and return the pixels of all readable `paths`.

    Args:
        progress_callback: Called after each file with the number of completed files and the total.
        intensity_ranges: The ranges of high-depth files, or `measure` to estimate them from the training images.
        training_labels: The labels of the first `paths`, which are the training images. None means unlabeled.
        keep_aspect_ratio: Pad each image to a square instead of stretching it.
    """
    access = access or FileAccess(open_image, _hash_file, Path())
    loader = _ImageLoader(paths, image_size, keep_aspect_ratio, Path(cache_dir), progress_callback, access)
    indices = list(range(len(paths)))
    if intensity_ranges == "fixed":  # A resumed run of release 0.1.0 must get the same pool.
        for index, label in enumerate(training_labels):
            if label is None and _is_unsupported_in_0_1_0(paths[index]):
                loader.errors[index] = f"{paths[index]} has a format that data.intensity_ranges='fixed' excludes."
        indices = [index for index in indices if index not in loader.errors]
    # The cache key of an 8-bit file does not depend on the ranges, so such a file takes one pass.
    deferred_kinds = loader.decode_files(indices, "fixed" if intensity_ranges == "fixed" else None)
    if intensity_ranges == "measure":
        intensity_ranges = loader.measure_ranges(deferred_kinds, training_labels)
    loader.decode_files(list(deferred_kinds), intensity_ranges)
    indices = sorted(loader.cache_keys)
    cache_keys = [loader.cache_keys[index] for index in indices]
    digests = [digest.tobytes().hex() for digest in loader.digest_cache.select_rows(cache_keys)[:]]
    errors_by_path = {os.fspath(paths[index]): message for index, message in sorted(loader.errors.items())}
    return LoadedImages(loader.pixel_cache.select_rows(cache_keys), indices, digests, errors_by_path, intensity_ranges)


class _ImageLoader:
    """The caches and the per-file results of one `load_cached_images` call. Each dict key is an index in `paths`."""

    def __init__(
        self,
        paths: Sequence[FilePath],
        image_size: int,
        keep_aspect_ratio: bool,
        cache_dir: Path,
        progress_callback: Callable[[int, int], object] | None,
        access: FileAccess,
    ) -> None:
        self.access = access
        cache_dir /= access.cache_subdirectory
        directory = cache_dir / f"images-{image_size}{'-padded' if keep_aspect_ratio else ''}-{DECODER_VERSION}"
        self.paths = paths
        self.image_size = image_size
        self.keep_aspect_ratio = keep_aspect_ratio
        self.progress_callback = progress_callback
        self.pixel_cache = RowCache(directory, (image_size, image_size, 3), np.uint8)
        self.digest_cache = RowCache(directory, (HASH_BYTES,), np.uint8)
        self.extrema_cache = RowCache(directory, (4,), np.float64)
        self.file_hashes: dict[int, str] = {}
        self.cache_keys: dict[int, str] = {}
        self.errors: dict[int, str] = {}

    def decode_files(self, indices: Sequence[int], ranges: IntensityRanges | None) -> dict[int, SampleKind]:
        """Cache the files. If `ranges` is None, skip the high-depth files and return their sample kinds."""
        key_suffix = "" if ranges is None else json.dumps(ranges, sort_keys=True)
        deferred_kinds: dict[int, SampleKind] = {}
        batch: dict[str, tuple[np.ndarray, bytes]] = {}
        results = map_in_threads(lambda index: self._decode_file(index, ranges, key_suffix), indices)
        for index, result in zip(indices, results, strict=True):
            if isinstance(result, str):
                deferred_kinds[index] = result
                continue
            if isinstance(result, SawtkError):
                self.errors[index] = str(result)
            else:
                self.cache_keys[index] = self.file_hashes[index] + key_suffix
                if result is not None:
                    batch[self.cache_keys[index]] = result
                    if len(batch) * result[0].nbytes >= BATCH_BYTES:
                        self._flush_batch(batch)
            if self.progress_callback:
                self.progress_callback(len(self.cache_keys) + len(self.errors), len(self.paths))
        self._flush_batch(batch)
        return deferred_kinds

    def measure_ranges(self, kinds: Mapping[int, SampleKind], labels: Sequence[str | None]) -> IntensityRanges:
        """Estimate each sample kind's range from its labeled files or, if it has none, from its unlabeled files."""
        ranges: dict[str, list[float]] = {}
        has_8_bit_images = any(labels[index] is not None for index in self.cache_keys if index < len(labels))
        for kind in sorted(set(kinds.values())):
            indices = [index for index in kinds if kinds[index] == kind and index < len(labels)]
            indices = [index for index in indices if labels[index] is not None] or indices
            rows_by_class: dict[str | None, dict[str, np.ndarray]] = defaultdict(dict)
            for index, row in self._load_extrema(indices).items():
                if not np.isnan(row).any():
                    rows_by_class[labels[index]][self.file_hashes[index]] = row
            if rows_by_class:
                extrema = [np.stack(list(rows.values())) for rows in rows_by_class.values()]
                ranges[kind] = estimate_range(extrema, kind, has_8_bit_images)
        if "integer" not in ranges and "float" in ranges and ranges["float"][1] >= 255:
            ranges["integer"] = list(ranges["float"])  # Such floats are raw sensor values.
        return ranges

    def _load_extrema(self, indices: list[int]) -> dict[int, np.ndarray]:
        """Return the extrema of the readable files. The decoding pass reports the other files."""
        missing_indices = [index for index in indices if self.file_hashes[index] not in self.extrema_cache]
        results = zip(missing_indices, map_in_threads(self._measure_file, missing_indices), strict=True)
        rows = {self.file_hashes[index]: row for index, row in results if not isinstance(row, SawtkError)}
        self.extrema_cache.append(list(rows), list(rows.values()))
        readable_indices = [index for index in indices if self.file_hashes[index] in self.extrema_cache]
        extrema = self.extrema_cache.select_rows(self.file_hashes[index] for index in readable_indices)[:]
        return dict(zip(readable_indices, extrema, strict=True))

    def _measure_file(self, index: int) -> np.ndarray:
        with open_image(self.paths[index]) as image:
            extrema = measure_extrema(split_alpha(np.asarray(image.read(self.image_size).raster))[0])
        self._check_unchanged(index)
        return extrema

    def _decode_file(
        self, index: int, ranges: IntensityRanges | None, key_suffix: str
    ) -> tuple[np.ndarray, bytes] | SampleKind | None:
        """Return the pixels and their digest, the sample kind of a deferred file, or None for a cached file."""
        path = self.paths[index]
        use_fixed_rule = ranges == "fixed"
        if index not in self.file_hashes:
            self.file_hashes[index] = self.access.hash_file(path, not use_fixed_rule)
        key = self.file_hashes[index] + key_suffix
        if key in self.pixel_cache and key in self.digest_cache:
            return None
        with self.access.open_file(path, use_fixed_rule) as image:
            if image.sample_kind and ranges is None:
                return image.sample_kind
            result = _read_and_hash(image, self.image_size, ranges or {}, self.keep_aspect_ratio)
        self._check_unchanged(index)
        return result

    def _check_unchanged(self, index: int) -> None:
        if self.access.hash_file(self.paths[index], False) != self.file_hashes[index]:
            raise SawtkError(f"Cannot read {self.paths[index]}: it was modified during decoding. Run again.")

    def _flush_batch(self, batch: dict[str, tuple[np.ndarray, bytes]]) -> None:
        self.pixel_cache.append(list(batch), [pixels for pixels, _ in batch.values()])
        self.digest_cache.append(list(batch), [np.frombuffer(digest, np.uint8) for _, digest in batch.values()])
        batch.clear()


def hash_image_file(
    path: FilePath,
    image_size: int,
    ranges: IntensityRanges,
    keep_aspect_ratio: bool,
    open_file: ImageOpener = open_image,
) -> str:
    """Return the digest that `load_cached_images` gives the file, without caching its pixels."""
    with open_file(path, ranges == "fixed") as image:
        return _read_and_hash(image, image_size, ranges, keep_aspect_ratio)[1].hex()


def _read_and_hash(
    image: OpenedImage, image_size: int, ranges: IntensityRanges, keep_aspect_ratio: bool
) -> tuple[np.ndarray, bytes]:
    """Return the pixels and their digest. Checkpoints store these digests, so their definition must not change."""
    decoded_image = image.read(get_jpeg_min_side(image_size))
    unpadded_pixels = resize_image(decoded_image, image_size, ranges, keep_aspect_ratio)
    pixels = pad_to_square(unpadded_pixels)
    digest = compute_short_hash(pixels.tobytes())
    if ranges == "fixed" or not (image.sample_kind or np.ptp(unpadded_pixels) < MIN_DISTINCT_LEVELS):
        return pixels, digest
    full_raster = (
        decoded_image.raster if image.sample_kind else convert_to_8_bits(decoded_image.raster, {}).convert("RGB")
    )
    # The first half seeds augmentation, which therefore does not depend on the bit depth.
    return pixels, digest[:8] + compute_short_hash(digest + full_raster.tobytes())[8:]


def _is_unsupported_in_0_1_0(path: FilePath) -> bool:
    """Return whether the file is readable now, but was not in release 0.1.0."""
    with suppress(SawtkError), open_image(path, use_fixed_rule=True) as opened_image:
        if math.prod(opened_image.size) > MAX_PIXELS:
            return True
        try:
            with Image.open(path, formats=["JPEG", "PNG", "TIFF", "BMP", "WEBP"]) as image:
                return image.mode in ("I", "F")
        except UnidentifiedImageError:
            return True
    return False


def _hash_file(path: FilePath, check_header: bool) -> str:
    with wrap_decode_errors(path), Path(path).open("rb") as file:
        if len(first_bytes := file.read(SMALL_FILE_BYTES)) < SMALL_FILE_BYTES:
            return hashlib.sha256(first_bytes).hexdigest()
        if check_header and os.fstat(file.fileno()).st_size > LARGE_FILE_BYTES:
            read_header(file, use_fixed_rule=False)  # Rejects a whole-slide image before it is hashed.
        file.seek(0)
        return hashlib.file_digest(file, "sha256").hexdigest()
