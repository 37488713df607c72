"""Output files that may be replaced only while they are unmodified and no run has used them as input.

The hidden file `.<name>.sha256` lists the checksums of the outputs that were written to `<name>`. A checksum is
appended before its output is renamed, so neither a killed nor a concurrent writer leaves an output unlisted.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sawtk.errors import SawtkError
from sawtk.files.atomic import atomic_write, wrap_write_errors


@contextmanager
def write_replaceable_output(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Like `atomic_write`, but raise `SawtkError` if `path` is protected before or after the block."""
    path = Path(path).resolve()
    with wrap_write_errors(path):
        _check_replaceable(path)
    with atomic_write(path) as file:
        yield file
        _check_replaceable(path)
        file.seek(0)
        checksum = _compute_checksum(file)
        if checksum not in _read_checksums(path):
            with _get_checksum_path(path).open("ab") as checksum_file:
                checksum_file.write(checksum + b"\n")


def protect_output(path: str | os.PathLike[str]) -> None:
    """Prevent `write_replaceable_output` from replacing `path`. Other files and directories are unaffected."""
    with suppress(OSError):  # Usually there is no checksum file. In a read-only directory, nothing is replaceable.
        _get_checksum_path(Path(path).expanduser().resolve()).unlink()


def is_replaceable(path: Path) -> bool:
    """Return whether the resolved `path` is absent, empty, or an unmodified output of `write_replaceable_output`."""
    if not path.exists() or not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return _compute_checksum(file) in _read_checksums(path)


def _check_replaceable(path: Path) -> None:
    if not is_replaceable(path):
        raise SawtkError(
            f"{path} exists, and was edited, used for training or not written by predict. "
            "Choose another --out, or move that file."
        )


def _compute_checksum(file: BinaryIO) -> bytes:
    return hashlib.file_digest(file, "sha256").hexdigest().encode()  # type: ignore[call-overload]


def _read_checksums(path: Path) -> list[bytes]:
    checksum_path = _get_checksum_path(path)
    return checksum_path.read_bytes().split() if checksum_path.exists() else []


def _get_checksum_path(path: Path) -> Path:
    return path.parent / f".{path.name}.sha256"
