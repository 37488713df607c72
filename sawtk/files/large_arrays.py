"""Reads the rows of a large matrix in an .npy or .npz file, without loading the whole matrix.

Files are read, not memory-mapped, because mapped pages count as resident memory.
"""

import os
import shutil
import struct
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any

import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.atomic import wrap_write_errors

MAX_IN_MEMORY_VALUES = 2**25
"""A matrix with more values stays on disk."""
CHUNK_VALUES = 2**18
"""A float64 chunk of this size fits in a processor's cache."""
REAL_KINDS = "biuf"
_TRANSPOSE_CHUNK_VALUES = 2**22
_ZIP_HEADER = struct.Struct("<26xHH")
"""The fixed part of a member's local header. It ends with the lengths of the two fields that precede the data."""


def iter_row_slices(shape: tuple[int, ...], value_count: int = CHUNK_VALUES) -> Iterator[slice]:
    """Yield consecutive ranges of rows with about `value_count` values each."""
    step = max(value_count // shape[1], 1)
    return (slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step))


class FileMatrix:
    """A row-major matrix that starts at byte `offset` of `file`. Indexing the first axis returns a new array.

    It keeps its own descriptor of `file`, so the file may be renamed or deleted. Threads can share an instance.

    Args:
        path: The file's name in error messages.
    """

    def __init__(self, path: Path, file: IO[bytes], offset: int, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.path = path
        self.shape = shape
        self.dtype = dtype
        file.flush()
        self._file = os.fdopen(os.dup(file.fileno()), "rb")
        weakref.finalize(self, self._file.close)
        self._offset = offset
        self._version = self._get_version()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | np.ndarray) -> np.ndarray:
        rows = np.arange(*index.indices(len(self))) if isinstance(index, slice) else index
        values = np.empty((len(rows), self.shape[1]), self.dtype)
        # Each run of consecutive rows takes one read.
        starts = np.flatnonzero(np.diff(rows, prepend=-2) != 1).tolist()
        for start, end in zip(starts, [*starts[1:], len(rows)], strict=False):
            self.read_into(values[start:end], int(rows[start]) * self.shape[1])
        return values

    def read_into(self, values: np.ndarray, start: int) -> None:
        """Fill the contiguous array `values`, beginning with the value at the flat index `start`."""
        try:
            with self._lock:
                self._file.seek(self._offset + start * self.dtype.itemsize)
                byte_count = self._file.readinto(values.view(np.uint8).data)
            if self._get_version() != self._version:
                raise OSError("it was modified while in use")
            if byte_count != values.nbytes:
                raise OSError("it is truncated")
        except OSError as error:
            raise SawtkError(
                f"Cannot read {self.path}: {error.strerror or error}. Run again once it is completely written."
            ) from error

    def _get_version(self) -> tuple[int, int]:
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns


def open_large_matrix(path: Path, archive: zipfile.ZipFile | None, name: str) -> FileMatrix | None:
    """Open the .npy file `path`, or its array `name` if it is an `archive`. Return None unless that is a large matrix.

    A compressed or column-major matrix is first copied to a temporary file, which is deleted with the result.
    """
    if archive and f"{name}.npy" not in archive.namelist():
        return None
    with ExitStack() as stack:
        file: IO[bytes] = stack.enter_context(path.open("rb"))
        stream = stack.enter_context(archive.open(f"{name}.npy")) if archive else file
        if not (header := _read_header(stream)):
            return None
        shape, is_column_major, dtype = header
        if len(shape) != 2 or dtype.kind not in REAL_KINDS or shape[0] * shape[1] <= MAX_IN_MEMORY_VALUES:
            return None
        offset = stream.tell()
        if archive and (member := archive.getinfo(f"{name}.npy")).compress_type == zipfile.ZIP_STORED:
            while stream.read(CHUNK_VALUES):  # zipfile verifies the checksum at the end.
                pass
            if stream.tell() < offset + shape[0] * shape[1] * dtype.itemsize:
                raise ValueError(f"{name} has fewer values than its shape {list(shape)} needs")
            file.seek(member.header_offset)
            offset += member.header_offset + _ZIP_HEADER.size + sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size)))
        elif archive:
            with wrap_write_errors(Path(tempfile.gettempdir())):
                file, offset = stack.enter_context(tempfile.TemporaryFile()), 0
                shutil.copyfileobj(stream, file)
        if is_column_major:
            return _transpose_matrix(FileMatrix(path, file, offset, shape[::-1], dtype))
        return FileMatrix(path, file, offset, shape, dtype)


def _read_header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype] | None:
    """Return the shape, column-major flag and type of an .npy stream, or None if it has no header of a plain array."""
    readers: dict[bytes, Any] = {
        np.lib.format.magic(1, 0): np.lib.format.read_array_header_1_0,
        np.lib.format.magic(2, 0): np.lib.format.read_array_header_2_0,
    }
    reader = readers.get(stream.read(np.lib.format.MAGIC_LEN))
    return reader and reader(stream)


def _transpose_matrix(columns: FileMatrix) -> FileMatrix:
    """Return the transpose `[N, D]` of `columns` `[D, N]`, in a temporary file."""
    width, row_count = columns.shape
    with wrap_write_errors(Path(tempfile.gettempdir())), tempfile.TemporaryFile() as file:
        for rows in iter_row_slices((row_count, width), _TRANSPOSE_CHUNK_VALUES):
            block = np.empty((width, rows.stop - rows.start), columns.dtype)
            for column, values in enumerate(block):
                columns.read_into(values, column * row_count + rows.start)
            file.write(block.T.tobytes())
        return FileMatrix(columns.path, file, 0, (row_count, width), columns.dtype)
