"""Executes the runs of a sweep as a Slurm job array, through submitit."""

import signal
import sys
from pathlib import Path
from typing import Any

from sawtk.config.schema import RunConfig
from sawtk.errors import Interrupted, SawtkError, import_optional, summarize_error
from sawtk.workflows.sweep.execute import execute_run, print_run_result, record_early_exit
from sawtk.workflows.sweep.plan import ERROR_FILE, SweepRun


def run_on_slurm(runs: list[SweepRun], sweep_directory: Path, parameters: dict[str, Any]) -> None:
    """Submit `runs` as one job array, and wait for it. `parameters` are those of submitit's executor."""
    submitit = import_optional("submitit")
    log_directory = sweep_directory / "slurm"
    parameters = {"timeout_min": 24 * 60, **parameters}
    try:
        executor = submitit.AutoExecutor(log_directory, cluster=parameters.pop("cluster", "slurm"))
        executor.update_parameters(**parameters)
        jobs = executor.map_array(_SubmititTask(), [run.config for run in runs])
    except (RuntimeError, NameError, ValueError) as error:
        raise SawtkError(f"Cannot submit to Slurm: {summarize_error(error)} Check the sweep's slurm keys.") from error
    for job, run in zip(jobs, runs, strict=True):
        if job.exception() is not None:
            record_early_exit(run, f"The Slurm job {job.job_id} (logs in {log_directory}) ended")
        print_run_result(run)


class _SubmititTask:
    """Executes a run in a submitit job, and returns only if the run finished.

    submitit's handler for SIGUSR2, which is called after the checkpoint is saved, requeues the job and exits.
    """

    def __init__(self) -> None:
        # Reading a config adds its directory to sys.path, and the job needs that for `custom_imports`.
        self.import_paths = [str(Path(path).resolve()) for path in sys.path]

    def __call__(self, config: RunConfig) -> None:
        sys.path.extend([path for path in self.import_paths if path not in sys.path])
        while True:
            try:
                if execute_run(config):
                    return
                raise SawtkError(f"The run failed. See {Path(config.work_dir, ERROR_FILE)}.")
            except Interrupted as interruption:
                # Slurm sends SIGTERM when a preemption's grace period starts. The job resumes from the new checkpoint,
                # because it must still be running when SIGUSR2 arrives to be requeued.
                if interruption.signal != signal.SIGTERM:
                    sys.exit(128 + interruption.signal)

    def checkpoint(self, config: RunConfig) -> Any:
        """Return the submission that submitit requeues."""
        return import_optional("submitit").helpers.DelayedSubmission(self, config)
