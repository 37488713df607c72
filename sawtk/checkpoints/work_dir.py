"""Locks a work directory, selects the checkpoint to resume from, and lists the excluded files."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from sawtk import collectives
from sawtk.checkpoints.format import CHECKPOINT_FILE, read_checkpoint
from sawtk.checkpoints.record import RECORD_FILE
from sawtk.config.diff import MUTABLE_KEYS_ON_RESUME, diff_configs, restore_stored_defaults
from sawtk.config.io import CONFIG_FILE
from sawtk.config.schema import RunConfig
from sawtk.errors import SawtkError, summarize_error
from sawtk.files.table import write_table


@contextlib.contextmanager
def lock_work_dir(work_dir: Path, remedy: str = "choose another --work-dir") -> Iterator[None]:
    """Lock `work_dir` for this run. The operating system releases the lock if the process is killed."""
    lock = FileLock(work_dir / ".lock", timeout=0)
    error_message = None
    if collectives.get_rank() == 0:
        try:
            work_dir.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            error_message = f"A live run is using {work_dir}. Wait for it, or {remedy}."
        except OSError as error:
            error_message = f"Cannot write to {work_dir}: {summarize_error(error)} {remedy.capitalize()}."
    if error_message := collectives.broadcast_object(error_message):
        raise SawtkError(error_message)
    try:
        yield
    finally:
        lock.release()


def find_resume_checkpoint(config: RunConfig) -> dict[str, Any] | None:
    """Return the checkpoint that `config.resume` selects, or None. Raise if it conflicts with `config`."""
    work_dir = Path(config.work_dir)
    resume = config.resume
    checkpoint_path = work_dir / CHECKPOINT_FILE
    has_record, has_checkpoint = collectives.broadcast_object(
        [(work_dir / RECORD_FILE).exists(), checkpoint_path.exists()]
    )
    checkpoint: dict[str, Any] | None
    if isinstance(resume, str):
        checkpoint = read_checkpoint(resume)
        resumes_in_place = Path(resume).resolve() in (checkpoint_path.resolve(), work_dir.resolve())
    else:
        checkpoint = read_checkpoint(checkpoint_path) if resume and has_checkpoint else None
        resumes_in_place = checkpoint is not None
    if (has_record or has_checkpoint) and not resumes_in_place:
        remedy = "Continue it with --resume and no path, or choose" if has_checkpoint else "Choose"
        raise SawtkError(f"{work_dir} already holds a run. {remedy} another --work-dir.")
    if checkpoint is None:
        return None
    resumed_config = restore_stored_defaults(config, checkpoint).to_dict()
    if changes := diff_configs(checkpoint["config"], resumed_config, MUTABLE_KEYS_ON_RESUME):
        raise SawtkError(
            f"The config differs from the checkpoint's in {'; '.join(changes)}. "
            f"Restore these values, resume with the run's {CONFIG_FILE}, or start a new run in another --work-dir."
        )
    return checkpoint


def report_excluded_files(
    work_dir: Path, exclusion_reasons: Mapping[str, str], log_fn: Callable[[str], object]
) -> None:
    """Write `exclusion_reasons`, which is keyed by file path, to `left_out.csv`, and log its first 5 entries."""
    path = work_dir / "left_out.csv"
    if not exclusion_reasons:
        path.unlink(missing_ok=True)
        return
    write_table(path, ["path", "reason"], exclusion_reasons.items())
    log_lines = [
        reason if file_path in reason else f"{file_path}: {reason}"
        for file_path, reason in itertools.islice(exclusion_reasons.items(), 5)
    ]
    log_fn("\n  ".join([f"{len(exclusion_reasons)} file(s) are left out, and listed in {path}:", *log_lines]))
