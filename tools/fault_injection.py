"""Injects SIGKILLs and a full disk into runs, and checks that each resumed run equals an uninterrupted one.

Half of the kills follow a random delay. The rest also wait until a checkpoint or record is being written.
A full disk is simulated with a limit on file size. This script runs only on Linux and macOS.
"""

import argparse
import multiprocessing
import random
import resource
import signal
import sys
import tempfile
import time
from pathlib import Path

sys.path[0] = str(Path(__file__).resolve().parents[1])

import torch

import sawtk
from sawtk.checkpoints.format import read_checkpoint

PROCESS_CONTEXT = multiprocessing.get_context("forkserver")
WRITE_ERROR_EXIT_CODE = 3
SHORT_RUN_OVERRIDES = {
    "model.backbone.widths": [8],
    "model.balancers.crt.type": "CRT",
    "data.labeled.head": 50,
    "data.unlabeled.head": 50,
    "data.eval_per_class": 5,
    "data.batch_size": {"labeled": 8, "unlabeled": 8},
    "train_cfg": {"max_epochs": 20, "iters_per_epoch": 3},
    "default_hooks.report": None,
    "env_cfg": {"device": "cpu", "threads": 1},
    "log_level": "ERROR",
}


def train_demo(work_dir: Path, max_file_bytes: int | None) -> None:
    if max_file_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (max_file_bytes, max_file_bytes))
    try:
        sawtk.train("demo", work_dir, resume=True, overrides=SHORT_RUN_OVERRIDES)
    except sawtk.SawtkError as error:
        sys.exit(WRITE_ERROR_EXIT_CODE if "Cannot write" in str(error) else f"error: {error}")


def start_run(work_dir: Path, max_file_bytes: int | None = None) -> multiprocessing.process.BaseProcess:
    """Start or resume the run in `work_dir`, in a child process."""
    process = PROCESS_CONTEXT.Process(target=train_demo, args=(work_dir, max_file_bytes))
    process.start()
    return process


def complete_run(work_dir: Path, max_file_bytes: int | None = None) -> int | None:
    """Start or resume the run in `work_dir`, and return its exit code."""
    process = start_run(work_dir, max_file_bytes)
    process.join()
    return process.exitcode


def kill_run(work_dir: Path, delay_seconds: float, wait_for_write: bool) -> bool:
    """Start or resume the run in `work_dir`, and kill it. Return False if it finished first."""
    temp_paths = [work_dir / ".latest.pth.tmp", work_dir / ".metrics.json.tmp"]
    process = start_run(work_dir)
    process.join(delay_seconds)
    while wait_for_write and process.is_alive() and not any(path.exists() for path in temp_paths):
        time.sleep(0.0001)
    process.kill()
    process.join()
    if process.exitcode not in (0, -signal.SIGKILL):
        sys.exit(f"FAILED: the run in {work_dir} exited with code {process.exitcode}, expected 0 or SIGKILL.")
    return process.exitcode != 0


def read_run_state(work_dir: Path) -> tuple[list[torch.Tensor], list[dict]]:
    """Return the checkpoint's algorithm and optimizer tensors, and its history without timings."""
    checkpoint = read_checkpoint(work_dir)
    optimizer_tensors = [tensor for state in checkpoint["loop"]["optimizer"].values() for tensor in state.values()]
    history = [record | {"seconds_per_step": None} for record in checkpoint["loop"]["history"]]
    return [*checkpoint["algorithm"].values(), *optimizer_tensors], history


def check_same_state(work_dir: Path, reference_dir: Path) -> None:
    tensors, history = read_run_state(work_dir)
    expected_tensors, expected_history = read_run_state(reference_dir)
    tensor_pairs = zip(tensors, expected_tensors, strict=True)
    if history != expected_history or not all(torch.equal(actual, expected) for actual, expected in tensor_pairs):
        sys.exit(f"FAILED: the checkpoint in {work_dir} differs from the uninterrupted run's in {reference_dir}.")


def inject_kills(directory: Path, reference_dir: Path, run_seconds: float, total_kill_count: int, seed: int) -> None:
    """Kill runs in `directory` `total_kill_count` times. `run_seconds` is the duration of an uninterrupted run."""
    rng = random.Random(seed)
    kill_count = partial_write_count = run_count = 0
    while kill_count < total_kill_count:
        run_count += 1
        work_dir = directory / f"killed-{run_count}"
        while kill_count < total_kill_count:
            if not kill_run(work_dir, rng.uniform(0, 0.7 * run_seconds), wait_for_write=kill_count % 2 == 1):
                break
            kill_count += 1
            partial_write_count += any(work_dir.glob(".*.tmp"))
        complete_run(work_dir)
        check_same_state(work_dir, reference_dir)
    print(
        f"{kill_count} kills in {run_count} runs, of which {partial_write_count} kills left a partially written file. "
        "Every run ended bit-identical to the uninterrupted run."
    )


def inject_full_disk(work_dir: Path, reference_dir: Path, run_seconds: float) -> None:
    """Resume a run with a file size limit of half its checkpoint, then without the limit."""
    checkpoint_path = work_dir / "latest.pth"
    while not checkpoint_path.exists():
        kill_run(work_dir, 0.3 * run_seconds, wait_for_write=True)
    exit_code = complete_run(work_dir, max_file_bytes=checkpoint_path.stat().st_size // 2)
    if exit_code != WRITE_ERROR_EXIT_CODE:
        sys.exit(f"FAILED: a full disk gave exit code {exit_code}, expected {WRITE_ERROR_EXIT_CODE} (a write error).")
    complete_run(work_dir)
    check_same_state(work_dir, reference_dir)
    print("A full disk stopped the run with a write error. The resumed run ended bit-identical too.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50, help="the total number of SIGKILLs")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the random delays")
    parser.add_argument("--dir", help="the parent of the temporary work directories")
    arguments = parser.parse_args()
    PROCESS_CONTEXT.set_forkserver_preload(["sawtk.apis.train", "sawtk.algorithms"])
    with tempfile.TemporaryDirectory(dir=arguments.dir) as temp_directory:
        directory = Path(temp_directory)
        reference_dir = directory / "reference"
        complete_run(directory / "warmup")
        start_time = time.perf_counter()
        if exit_code := complete_run(reference_dir):
            sys.exit(f"FAILED: the uninterrupted run exited with code {exit_code}, expected 0.")
        run_seconds = time.perf_counter() - start_time
        inject_kills(directory, reference_dir, run_seconds, arguments.kills, arguments.seed)
        inject_full_disk(directory / "full-disk", reference_dir, run_seconds)


if __name__ == "__main__":
    main()
