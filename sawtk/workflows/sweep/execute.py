"""Executes one run of a sweep, and records and prints its result. Both launchers use this module."""

import sys
import traceback
from pathlib import Path

from sawtk.checkpoints.record import RECORD_FILE, read_record
from sawtk.config.diff import RESULT_INDEPENDENT_KEYS, diff_configs
from sawtk.config.schema import RunConfig
from sawtk.errors import SawtkError
from sawtk.files.atomic import write_file
from sawtk.workflows.load_config import load_run_config
from sawtk.workflows.sweep.plan import ERROR_FILE, SweepRun
from sawtk.workflows.train import run_training


def execute_run(config: RunConfig) -> bool:
    """Start or resume a run, and return whether it finished. An exception is written to the run's error file."""
    work_dir = Path(config.work_dir)
    try:
        (work_dir / ERROR_FILE).unlink(missing_ok=True)
        config = load_run_config(config.to_dict(), {"resume": True})  # This process must import the custom entries.
        if (work_dir / RECORD_FILE).exists():
            _check_stored_config(work_dir, config)
        run_training(config)
    except Exception as error:
        write_file(work_dir / ERROR_FILE, str(error) if isinstance(error, SawtkError) else traceback.format_exc())
        return False
    return True


def _check_stored_config(work_dir: Path, config: RunConfig) -> None:
    """Raise if `config` differs from the stored config in a key that affects the result, except `max_epochs`."""
    ignored_keys = (*RESULT_INDEPENDENT_KEYS, "train_cfg.max_epochs")
    if differences := diff_configs(read_record(work_dir)["config"], config.to_dict(), ignored_keys):
        raise SawtkError(
            f"The config differs from the stored run's in {differences[0]}. Delete {work_dir} to restart the run."
        )


def record_early_exit(run: SweepRun, cause: str) -> None:
    """Mark `run` as failed if its process ended without a result or an error."""
    if not run.read_finished_record() and not run.read_error():
        write_file(run.work_dir / ERROR_FILE, f"{cause} before the run finished. Run the sweep again to resume it.")


def print_run_result(run: SweepRun) -> None:
    record = run.read_finished_record()
    if record and "headline" in record:
        print(f"{run}: balanced accuracy {record['headline']['bacc']:.2f}", flush=True)
    elif error := run.read_error():
        print(f"{run} failed: {error}", file=sys.stderr, flush=True)
