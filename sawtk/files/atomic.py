"""Atomic file writes: a reader gets either the complete old content or the complete new content."""

import itertools
import json
import os
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sawtk.errors import SawtkError

if sys.platform != "win32":
    import fcntl


@contextmanager
def wrap_write_errors(path: Path) -> Iterator[None]:
    """Convert an `OSError`, such as a full disk, to a `SawtkError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise SawtkError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Check the free space and the permissions of its directory, or choose another path."
        ) from error


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a readable and writable binary file that replaces `path` if the block raises no error.

    Missing directories are created. Concurrent writers get separate temporary files, and the last to finish
    determines the content.
    """
    path = Path(path)
    with wrap_write_errors(path), ExitStack() as lock_stack:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = _open_temporary_file(path, lock_stack)
        try:
            with file:
                file.truncate(0)
                yield file
                file.flush()
                os.fsync(file.fileno())
            Path(file.name).replace(path)
        except BaseException:
            with suppress(OSError):
                Path(file.name).unlink()
            raise


def _open_temporary_file(path: Path, lock_stack: ExitStack) -> BinaryIO:
    """Open the first of `.name.tmp`, `.name.1.tmp`, ... that is not locked, and lock it until `lock_stack` closes.

    A killed writer's lock is released, so the next writer reuses its file. Without `flock`, the name is random.
    """
    for index in itertools.count() if sys.platform != "win32" else ():
        candidate = path.parent / (f".{path.name}.{index}.tmp" if index else f".{path.name}.tmp")
        # "r+b" with O_CREAT does not truncate the file of a running writer.
        file = open(candidate, "r+b", opener=lambda name, flags: os.open(name, flags | os.O_CREAT, 0o666))  # noqa: SIM115
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The previous owner may have renamed the file between open and flock.
            if os.path.samestat(os.fstat(file.fileno()), candidate.stat()):
                lock_stack.callback(os.close, os.dup(file.fileno()))
                return file
        except (BlockingIOError, FileNotFoundError):
            pass
        except OSError:  # The file system does not support flock.
            file.close()
            candidate.unlink(missing_ok=True)
            break
        file.close()
    return (path.parent / f".{path.name}.{uuid.uuid4().hex}.tmp").open("x+b")


def write_file(path: str | os.PathLike[str], content: bytes | memoryview | str) -> None:
    """Write `content` atomically. Text is encoded as UTF-8, with the undecodable bytes of file names escaped."""
    with atomic_write(path) as file:
        file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)


def write_json(path: str | os.PathLike[str], value: object) -> None:
    write_file(path, json.dumps(value))
