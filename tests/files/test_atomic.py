import errno
import subprocess
import sys

import pytest

from sawtk.errors import SawtkError
from sawtk.files.atomic import atomic_write


@pytest.mark.parametrize(
    ("error", "expected_type", "message"),
    [(OSError(errno.ENOSPC, "No space"), SawtkError, "a.bin: No space"), (KeyError("k"), KeyError, "k")],
)
def test_failed_atomic_write_preserves_old_file(tmp_path, error, expected_type, message):
    path = tmp_path / "a.bin"
    (tmp_path / ".a.bin.tmp").write_bytes(b"stale content")
    with atomic_write(path) as file:
        file.write(b"old")
    with pytest.raises(expected_type, match=message), atomic_write(path) as file:
        file.write(b"new")
        raise error
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_concurrent_writers_do_not_mix_their_content(tmp_path):
    path = tmp_path / "a.bin"
    with atomic_write(path) as first_file:
        first_file.write(b"first")
        first_file.flush()
        with atomic_write(path) as second_file:
            second_file.write(b"the second")
        assert path.read_bytes() == b"the second"
    assert path.read_bytes() == b"first"
    assert list(tmp_path.iterdir()) == [path]


def test_killed_writers_leave_one_temporary_file(tmp_path):
    program = (
        "import os, sys\nfrom sawtk.files.atomic import atomic_write\nwith atomic_write(sys.argv[1]):\n os._exit(9)"
    )
    for _ in range(2):
        subprocess.run([sys.executable, "-c", program, tmp_path / "a.bin"], check=False)
    assert [path.name for path in tmp_path.iterdir()] == [".a.bin.tmp"]


def test_atomic_write_works_without_flock_support(tmp_path, monkeypatch):
    def raise_unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr("fcntl.flock", raise_unsupported)
    with atomic_write(tmp_path / "a.bin") as file:
        file.write(b"content")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"content"]
