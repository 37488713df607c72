"""Identifies a slide by the content of its files, without decoding them."""

import glob
import hashlib
from pathlib import Path

import numpy as np

from sawtk.files.cache import HASH_BYTES
from sawtk.files.images.decode import wrap_decode_errors

MAX_FULLY_HASHED_BYTES = 2**26
SAMPLE_COUNT = 256
SAMPLE_BYTES = 2**16


def compute_slide_digest(path: str | Path) -> str:
    """Return a hexadecimal 128-bit hash, which does not change when the slide is moved or renamed.

    A file above `MAX_FULLY_HASHED_BYTES` contributes its size and evenly spaced samples, including both ends.
    """
    digest = hashlib.sha256()
    with wrap_decode_errors(path):
        for file_path in _list_slide_files(Path(path)):
            size = file_path.stat().st_size
            digest.update(size.to_bytes(8))
            offsets = list(range(0, size, SAMPLE_BYTES))
            if size > MAX_FULLY_HASHED_BYTES:
                offsets = np.linspace(0, size - SAMPLE_BYTES, SAMPLE_COUNT, dtype=np.int64).tolist()
            with file_path.open("rb") as file:
                for offset in offsets:
                    file.seek(offset)
                    digest.update(file.read(SAMPLE_BYTES))
    return digest.digest()[:HASH_BYTES].hex()


def get_modification_time(path: str | Path) -> int:
    """Return the latest modification time of a slide's files, in nanoseconds."""
    return max(file_path.stat().st_mtime_ns for file_path in _list_slide_files(Path(path)))


def _list_slide_files(path: Path) -> list[Path]:
    """MIRAX and Hamamatsu's VMS and VMU store their pixels in further files."""
    data_paths = []
    if path.suffix.lower() == ".mrxs":
        data_paths = list(path.with_suffix("").glob("*.dat"))
    elif path.suffix.lower() in (".vms", ".vmu"):
        data_paths = [
            item for suffix in ("jpg", "ngr") for item in path.parent.glob(f"{glob.escape(path.stem)}.{suffix}")
        ]
    return [path, *sorted(data_paths)]
