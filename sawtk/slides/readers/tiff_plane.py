"""Reads windows of one TIFF page by decoding only the tiles or strips that they intersect."""

import math
import threading
from collections import OrderedDict
from contextlib import nullcontext
from typing import Any

import numpy as np

from sawtk.errors import SawtkError
from sawtk.slides.readers.base import CACHE_BYTES, Box

_RAW_STRIP_BYTES = 2**20
_LARGE_SEGMENT_BYTES = 2**24


class _SegmentCache:
    """A thread-safe LRU cache of decoded tiles and strips, limited to `CACHE_BYTES`."""

    def __init__(self) -> None:
        self._segments: OrderedDict[tuple[object, int], np.ndarray] = OrderedDict()
        self._byte_count = 0
        self._lock = threading.Lock()

    def get_segment(self, key: tuple[object, int]) -> np.ndarray | None:
        with self._lock:
            if key in self._segments:
                self._segments.move_to_end(key)
            return self._segments.get(key)

    def add_segment(self, key: tuple[object, int], segment: np.ndarray) -> None:
        with self._lock:
            if key not in self._segments:
                self._segments[key] = segment
                self._byte_count += segment.nbytes
            while self._byte_count > CACHE_BYTES:
                self._byte_count -= self._segments.popitem(last=False)[1].nbytes

    def remove_segments(self, owner: object) -> None:
        with self._lock:
            for key in [key for key in self._segments if key[0] is owner]:
                self._byte_count -= self._segments.pop(key).nbytes


_CACHE = _SegmentCache()


class TiffPlane:
    """The bands of one page that are stored together: all, or with separate planes the one at `plane_index`."""

    def __init__(self, page: Any, plane_index: int, fill_value: int) -> None:
        self._page = page
        self._layout = layout = page.keyframe
        self._plane_index = plane_index
        self._fill_value = fill_value
        self._cache_key = object()
        self._decode = layout.decode
        _, _, self._height, self._width, self.band_count = layout.shaped
        pixel_bytes = self.band_count * layout.dtype.itemsize
        self._row_bytes = self._width * pixel_bytes
        # An uncompressed page is often one strip, of which any rows can be read.
        self._is_raw = not layout.is_tiled and layout.is_final
        if layout.is_tiled:
            self._segment_height, self._segment_width = layout.tilelength, layout.tilewidth
        else:
            row_count = max(1, _RAW_STRIP_BYTES // self._row_bytes) if self._is_raw else layout.rowsperstrip
            self._segment_height, self._segment_width = min(row_count, self._height), self._width
        self._column_count = math.ceil(self._width / self._segment_width)
        self._row_count = math.ceil(self._height / self._segment_height)
        segment_bytes = self._segment_height * self._segment_width * pixel_bytes
        if segment_bytes * min(layout.shaped[0], 3) > CACHE_BYTES:
            raise SawtkError(
                f"it is compressed in blocks of {self._segment_width:,} x {self._segment_height:,} pixels, above the "
                f"limit of {CACHE_BYTES >> 20} MiB. Convert it to a TIFF with tiles of 256 x 256 pixels."
            )
        self._decode_lock = threading.Lock() if segment_bytes > _LARGE_SEGMENT_BYTES else nullcontext()

    def read_window(self, box: Box) -> np.ndarray:
        """Return the HWC samples of `box`, which is inside the page."""
        x, y, width, height = box
        samples = np.empty((height, width, self.band_count), self._layout.dtype)
        for row in range(y // self._segment_height, (y + height - 1) // self._segment_height + 1):
            top = row * self._segment_height - y
            for column in range(x // self._segment_width, (x + width - 1) // self._segment_width + 1):
                left = column * self._segment_width - x
                target = samples[max(top, 0) : top + self._segment_height, max(left, 0) : left + self._segment_width]
                segment = self._load_segment(row, column)
                if segment is None:
                    target[:] = self._fill_value
                else:
                    target[:] = segment[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
        return samples

    def _load_segment(self, row: int, column: int) -> np.ndarray | None:
        """Return a decoded tile or strip, or None if a sparse file omits it."""
        index = (self._plane_index * self._row_count + row) * self._column_count + column
        with self._decode_lock:
            segment = _CACHE.get_segment((self._cache_key, index))
            if segment is None:
                segment = self._read_raw_rows(row) if self._is_raw else self._decode_segment(index)
                if segment is not None:
                    _CACHE.add_segment((self._cache_key, index), segment)
            return segment

    def _read_raw_rows(self, row: int) -> np.ndarray:
        top = row * self._segment_height
        offset = self._page.dataoffsets[0] + (self._plane_index * self._height + top) * self._row_bytes
        data = self._read_bytes(offset, min(self._segment_height, self._height - top) * self._row_bytes)
        dtype = self._layout.dtype.newbyteorder(self._page.parent.byteorder)
        return np.frombuffer(data, dtype).reshape(-1, self._width, self.band_count)

    def _decode_segment(self, index: int) -> np.ndarray | None:
        if not (byte_count := self._page.databytecounts[index]):
            return None
        data = self._read_bytes(self._page.dataoffsets[index], byte_count)
        # libjpeg fills a truncated stream with gray, and reports no error.
        if self._layout.compression == 7 and not data.rstrip(b"\0").endswith(b"\xff\xd9"):
            raise OSError(f"JPEG block {index} has no end marker")
        return self._decode(data, index, jpegtables=self._page.jpegtables, jpegheader=self._layout.jpegheader)[0][0]

    def _read_bytes(self, offset: int, byte_count: int) -> bytes:
        file = self._page.parent.filehandle
        if offset + byte_count > file.size:
            raise OSError(f"the file ends before byte {offset + byte_count:,}")
        with file.lock:
            file.seek(offset)
            return file.read(byte_count)

    def clear_cache(self) -> None:
        _CACHE.remove_segments(self._cache_key)
