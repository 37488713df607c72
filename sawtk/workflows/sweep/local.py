"""Executes the runs of a sweep on this machine, each in its own process."""

import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
from collections.abc import Iterator
from typing import Any

import torch

from sawtk.config.schema import RunConfig
from sawtk.runtime.signals import StopRequest
from sawtk.workflows.sweep.execute import execute_run, print_run_result, record_early_exit
from sawtk.workflows.sweep.plan import SweepRun


def run_locally(runs: list[SweepRun], job_count: int | None) -> None:
    """Execute `runs` in at most `job_count` concurrent processes, by default one per GPU or 1 without a GPU."""
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpu_ids: list[str | None] = [visible_ids[i] if visible_ids[0] else str(i) for i in range(torch.cuda.device_count())]
    gpu_ids = gpu_ids or [None]
    job_count = job_count or len(gpu_ids)
    free_gpu_ids = [gpu_ids[index % len(gpu_ids)] for index in range(job_count)]
    thread_count = max(torch.get_num_threads() // job_count, 1)
    # A fork server imports PyTorch once for all runs, but a forked process cannot use CUDA.
    context: Any = multiprocessing.get_context("spawn" if gpu_ids[0] or sys.platform == "win32" else "forkserver")
    context.set_forkserver_preload([__name__, "sawtk.algorithms"])
    pending_runs = list(runs)
    active_processes: dict[Any, tuple[SweepRun, str | None]] = {}
    with StopRequest() as stop_request:
        try:
            while pending_runs or active_processes:
                stop_request.raise_if_requested()
                while pending_runs and free_gpu_ids:
                    run = pending_runs.pop(0)
                    gpu_id = free_gpu_ids.pop()
                    process = context.Process(target=_run_worker, args=(run.config, thread_count))
                    with _set_visible_gpu(gpu_id):
                        process.start()
                    active_processes[process] = run, gpu_id
                multiprocessing.connection.wait([process.sentinel for process in active_processes], timeout=0.5)
                stop_request.raise_if_requested()
                for process in [process for process in active_processes if not process.is_alive()]:
                    run, gpu_id = active_processes.pop(process)
                    free_gpu_ids.append(gpu_id)
                    if process.exitcode:
                        record_early_exit(run, f"The process exited with status {process.exitcode}")
                    print_run_result(run)
        finally:
            for process in active_processes:
                process.terminate()
            for process in active_processes:
                process.join()


def _run_worker(config: RunConfig, thread_count: int) -> None:
    torch.set_num_threads(thread_count)
    try:
        execute_run(config)
    except KeyboardInterrupt as interruption:
        sys.exit(128 + getattr(interruption, "signal", signal.SIGINT))


@contextlib.contextmanager
def _set_visible_gpu(gpu_id: str | None) -> Iterator[None]:
    """Restrict the processes that start in this context to `gpu_id`.

    A worker cannot set `CUDA_VISIBLE_DEVICES` itself, because importing MMEngine initializes CUDA.
    """
    original_environment = dict(os.environ)
    os.environ.update({"CUDA_VISIBLE_DEVICES": gpu_id} if gpu_id else {})
    try:
        yield
    finally:
        os.environ.pop("CUDA_VISIBLE_DEVICES", None)
        os.environ.update(original_environment)
