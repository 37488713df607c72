"""Replaces the results in a work directory of `fit` with those of a finished run, atomically.

A run trains in `.staging`, and `commit_results` renames that to `.publishing`. `publish_results` then copies the old
files, turns each result into a symbolic link through one directory link, switches that link to the new files, and
moves them over their links. Each step is idempotent, so the next `fit` completes an interrupted publication.
"""

import itertools
import shutil
from collections.abc import Callable
from pathlib import Path

from sawtk.checkpoints.format import CHECKPOINT_FILE
from sawtk.checkpoints.record import COMPARISON_FILE, RECORD_FILE
from sawtk.config.io import CONFIG_FILE
from sawtk.files.atomic import atomic_write, wrap_write_errors
from sawtk.reporting.html_report import REPORT_FILE
from sawtk.reporting.text import NEAR_DUPLICATES_FILE

STAGING_DIRECTORY = ".staging"
PUBLISHING_DIRECTORY = ".publishing"
EDITABLE_CONFIG_FILE = "config.py"
RUN_FILES = (RECORD_FILE, EDITABLE_CONFIG_FILE, CONFIG_FILE, CHECKPOINT_FILE)
RESULT_FILES = (COMPARISON_FILE, NEAR_DUPLICATES_FILE, REPORT_FILE, *RUN_FILES)


def commit_results(work_dir: Path) -> None:
    """Mark the files in the staging directory as complete."""
    with wrap_write_errors(work_dir):
        (work_dir / STAGING_DIRECTORY / "old").mkdir(exist_ok=True)
        (work_dir / STAGING_DIRECTORY).rename(work_dir / PUBLISHING_DIRECTORY)


def publish_results(work_dir: Path, log_fn: Callable[[str], object]) -> None:
    """Move the committed results, if there are any, into `work_dir`, and the old ones to `previous/N`."""
    new_directory = work_dir / PUBLISHING_DIRECTORY
    old_directory = new_directory / "old"
    if not new_directory.exists():
        return
    with wrap_write_errors(work_dir):
        if old_directory.exists():  # It is moved or removed before the first new file moves.
            _copy_results(work_dir, old_directory)
            _switch_results(work_dir)
            _archive_results(work_dir, old_directory, log_fn)
        for name in RESULT_FILES:
            if (new_directory / name).exists():
                (new_directory / name).replace(work_dir / name)
            elif (work_dir / name).is_symlink():
                (work_dir / name).unlink()
        shutil.rmtree(new_directory)


def _copy_results(work_dir: Path, old_directory: Path) -> None:
    for name in RESULT_FILES:
        path = work_dir / name
        if path.exists() and not (path.is_symlink() and path.readlink().parts[0] == PUBLISHING_DIRECTORY):
            with path.open("rb") as source, atomic_write(old_directory / name) as target:
                shutil.copyfileobj(source, target)


def _switch_results(work_dir: Path) -> None:
    """Make every result path resolve to its old file, and then all of them to their new files."""
    new_directory = work_dir / PUBLISHING_DIRECTORY
    current_link = new_directory / "current"
    try:
        _replace_with_link(current_link, Path("old"), new_directory)
    except OSError:  # The file system has no symbolic links, so the files are replaced sequentially.
        for name in RESULT_FILES:
            if not (new_directory / name).exists():
                (work_dir / name).unlink(missing_ok=True)
        return
    for name in RESULT_FILES:
        _replace_with_link(work_dir / name, current_link.relative_to(work_dir) / name, new_directory)
    _replace_with_link(current_link, Path(), new_directory)


def _replace_with_link(path: Path, target: Path, temporary_directory: Path) -> None:
    link = temporary_directory / "link"
    link.unlink(missing_ok=True)
    link.symlink_to(target)
    link.replace(path)


def _archive_results(work_dir: Path, old_directory: Path, log_fn: Callable[[str], object]) -> None:
    if not any(old_directory.iterdir()):
        old_directory.rmdir()
        return
    archive_paths = (work_dir / "previous" / str(number) for number in itertools.count(1))
    archive = next(path for path in archive_paths if not path.exists())
    archive.parent.mkdir(exist_ok=True)
    old_directory.rename(archive)
    log_fn(f"The earlier results are now in {archive}.")
