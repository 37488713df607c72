"""An append-only store of fixed-shape rows on disk.

One file holds the rows, and another the hashes of their keys in the same order. A row is committed once its
whole hash is written, which happens after the row is synced to disk. A killed process or a full disk therefore leaves
at most uncommitted trailing bytes, which the next append overwrites.
"""

import hashlib
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import ArrayLike, DTypeLike

from sawtk.errors import SawtkError
from sawtk.files.atomic import wrap_write_errors

HASH_BYTES = 16


def compute_short_hash(data: bytes) -> bytes:
    """Return the first 128 bits of SHA-256, which most processors compute in hardware."""
    return hashlib.sha256(data).digest()[:HASH_BYTES]


@dataclass(frozen=True, eq=False)
class CachedRows:
    """A read-only selection of cached rows. Indexing along the first axis returns a new array.

    The file is read, not memory-mapped, because mapped pages count as resident memory. No file handle stays open,
    so threads and worker processes can share an instance.
    """

    path: Path
    positions: np.ndarray
    row_shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.row_shape)

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> np.ndarray:
        positions = np.asarray(self.positions[index])
        row_bytes = math.prod(self.row_shape) * self.dtype.itemsize
        buffer = np.empty((positions.size, row_bytes), np.uint8)
        try:
            with self.path.open("rb", buffering=0) as file:
                for row, position in zip(buffer, positions.ravel().tolist(), strict=True):
                    file.seek(position * row_bytes)
                    if file.readinto(row.data) != row_bytes:
                        raise OSError("the file is truncated")
        except OSError as error:
            raise SawtkError(
                f"Cannot read the cache {self.path}: {error.strerror or error}. Run again to rebuild it."
            ) from error
        return buffer.view(self.dtype).reshape(positions.shape + self.row_shape)


class RowCache:
    """Maps string keys to rows. Several processes may use one directory, and a stored row is never replaced.

    Each shape and dtype has its own files, so a change of either cannot misread old rows.
    """

    def __init__(self, directory: str | os.PathLike[str], shape: Sequence[int], dtype: DTypeLike) -> None:
        self.directory = Path(directory).absolute()
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        stem = "-".join([self.dtype.name, *map(str, self.shape)])
        self._rows_path = self.directory / f"{stem}.rows"
        self._keys_path = self.directory / f"{stem}.keys"
        self._lock = FileLock(self.directory / f"{stem}.lock")
        self._row_bytes = math.prod(self.shape) * self.dtype.itemsize
        self._positions: dict[bytes, int] = {}
        self._row_count = 0
        self._refresh_index()

    def __contains__(self, key: str) -> bool:
        """Return whether `key` was stored at the last refresh, without accessing the disk."""
        return _hash_key(key) in self._positions

    def find_missing_keys(self, keys: Iterable[str]) -> list[str]:
        """Return the `keys` that no process has stored, in order and without duplicates."""
        self._refresh_index()
        return [key for key in dict.fromkeys(keys) if key not in self]

    def append(self, keys: Sequence[str], rows: ArrayLike) -> None:
        """Store one row per key. Each call runs `fsync`, so pass batches."""
        if not len(keys):
            return
        array = np.asarray(rows, self.dtype)
        if array.shape != (len(keys), *self.shape):
            raise ValueError(f"rows has shape {array.shape}, expected {(len(keys), *self.shape)}.")
        with self._lock_and_refresh():
            new_indices: dict[bytes, int] = {}
            for index, key_hash in enumerate(map(_hash_key, keys)):
                if key_hash not in self._positions:
                    new_indices.setdefault(key_hash, index)
            with self._keys_path.open("ab") as keys_file, self._rows_path.open("ab") as rows_file:
                keys_file.truncate(self._row_count * HASH_BYTES)
                rows_file.truncate(self._row_count * self._row_bytes)
                rows_file.write(array[list(new_indices.values())].tobytes())
                rows_file.flush()
                os.fsync(rows_file.fileno())
                keys_file.write(b"".join(new_indices))
            self._read_new_keys()

    def select_rows(self, keys: Iterable[str]) -> CachedRows:
        """Return a view of the rows of `keys`, in their order. Raise `KeyError` for a key that is not stored."""
        self._refresh_index()
        positions = []
        for key in keys:
            if (position := self._positions.get(_hash_key(key))) is None:
                raise KeyError(key)
            positions.append(position)
        return CachedRows(self._rows_path, np.array(positions, np.int64), self.shape, self.dtype)

    @contextmanager
    def _lock_and_refresh(self) -> Iterator[None]:
        """Acquire the lock, and read the keys that other processes have stored."""
        with wrap_write_errors(self.directory):
            self.directory.mkdir(parents=True, exist_ok=True)
            with self._lock:
                self._read_new_keys()
                yield

    def _refresh_index(self) -> None:
        with self._lock_and_refresh():
            pass

    def _read_new_keys(self) -> None:
        with self._keys_path.open("a+b") as keys_file, self._rows_path.open("ab") as rows_file:
            stored_count = min(keys_file.tell() // HASH_BYTES, rows_file.tell() // self._row_bytes)
            keys_file.seek(max(0, self._row_count - 1) * HASH_BYTES)
            if stored_count < self._row_count or self._positions.get(keys_file.read(HASH_BYTES)) != self._row_count - 1:
                # This is the first read, or the cache was cleared since the last one.
                self._positions = {}
                self._row_count = 0
            keys_file.seek(self._row_count * HASH_BYTES)
            for position in range(self._row_count, stored_count):
                self._positions[keys_file.read(HASH_BYTES)] = position
            self._row_count = stored_count


def _hash_key(key: str) -> bytes:
    return compute_short_hash(key.encode(errors="surrogatepass"))
