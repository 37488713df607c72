"""Executes a sweep's unfinished runs, and writes its tables."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from sawtk.reporting.tables import ResultRow, RunResult, aggregate_results, write_tables
from sawtk.workflows.sweep.local import run_locally
from sawtk.workflows.sweep.plan import plan_sweep, select_runs
from sawtk.workflows.sweep.slurm import run_on_slurm


def sweep(
    config: str | Path,
    work_dir: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    launcher: Literal["local", "slurm", "none"] = "local",
    only: Sequence[str] = (),
) -> list[ResultRow]:
    """Execute the unfinished runs, write the tables, and return their rows.

    Each run has its own process, so a script must call this under `if __name__ == "__main__":`.

    Args:
        config: A sweep config, by path or shipped name.
        work_dir: The output directory. The default is `work_dirs/<config name>`.
        overrides: Dotted keys for every run, or keys of the sweep config, such as `seeds`.
        jobs: The number of concurrent runs. The default is one per GPU, or 1 without a GPU.
        launcher: `none` executes no run, and only writes the tables.
        only: Names of the methods and distributions to execute. The tables still show all runs.
    """
    sweep_config, sweep_directory, runs = plan_sweep(config, work_dir, overrides or {})
    selected_runs = select_runs(runs, only)
    for run in selected_runs:
        if run.config_error:
            print(f"{run} failed: {run.config_error}", file=sys.stderr)
    pending_runs = [run for run in selected_runs if run.config and not run.read_finished_record()]
    print(f"{len(pending_runs)} of {len(selected_runs)} runs are pending in {sweep_directory}.", flush=True)

    try:
        if launcher == "slurm" and pending_runs:
            run_on_slurm(pending_runs, sweep_directory, sweep_config.slurm)
        elif launcher == "local":
            run_locally(pending_runs, jobs)
    finally:
        results = [
            RunResult(run.method, run.distribution, run.seed, run.read_finished_record(), run.read_error())
            for run in runs
        ]
        rows = aggregate_results(results)
        write_tables(rows, sweep_directory)
    return rows
