"""Identifies the source code that produced a result."""

import functools
import subprocess
from pathlib import Path


@functools.cache
def get_git_commit() -> str | None:
    """Return the commit of sawtk's checkout, with `-dirty` if it is modified, or None for an installed package."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists():
        return None
    try:
        command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        return None
