"""Reports the time and peak resident memory of `fit` and `predict` with a large pool of precomputed features.

Each step runs in a new process. `fit-array` is `sawtk.fit` on a pool in memory, and its peak includes that array.
The files go to the temporary directory, and need up to three times the pool's size.
"""

import argparse
import contextlib
import resource
import runpy
import sys
import tempfile
import time

import numpy as np
from timing import call_in_subprocess

CLASS_COUNT = 10
LABELED_COUNT = 500
COMMANDS = {
    "fit": "fit --labeled labeled.npz --unlabeled pool.npz --work-dir fit",
    "predict": "predict fit pool.npz --out predictions.csv",
}


def write_splits(directory: str, row_count: int, width: int, dtype: str, order: str, is_compressed: bool) -> None:
    """Write Gaussian classes whose means differ in one column each."""
    rng = np.random.default_rng(0)
    for split_name, count in {"labeled": LABELED_COUNT, "pool": row_count}.items():
        labels = np.arange(count) % CLASS_COUNT
        features = rng.standard_normal((count, width), np.float32)
        features[np.arange(count), labels] += 4
        arrays = {"features": features.astype(dtype, order, copy=False), "labels": labels}
        (np.savez_compressed if is_compressed else np.savez)(f"{directory}/{split_name}.npz", **arrays)


def measure_step(directory: str, step_name: str) -> dict[str, float]:
    """Run one step in this process, and return its wall time, CPU time and peak memory."""
    import sawtk

    start_time = time.perf_counter()
    with contextlib.chdir(directory):
        if step_name == "fit-array":
            labeled, pool = np.load("labeled.npz"), np.load("pool.npz")
            sawtk.fit((labeled["features"], labeled["labels"]), pool["features"], work_dir="fit-array")
        else:
            sys.argv = ["sawtk", *COMMANDS[step_name].split()]
            try:
                runpy.run_module("sawtk", run_name="__main__")
            except SystemExit as error:
                if error.code:
                    raise
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return {
        "seconds": time.perf_counter() - start_time,
        "cpu_seconds": usage.ru_utime + usage.ru_stime,
        "peak_gb": usage.ru_maxrss * 1024 / 1e9,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--dtype", default="float32", choices=["float16", "float32", "float64"])
    parser.add_argument("--order", default="C", choices=["C", "F"], help="F is column-major, as in a data frame")
    parser.add_argument("--compressed", action="store_true")
    step_names = [*COMMANDS, "fit-array"]
    parser.add_argument("--steps", nargs="+", default=step_names, choices=step_names, help="predict must follow fit")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        call_in_subprocess(write_splits, directory, args.rows, args.width, args.dtype, args.order, args.compressed)
        for step_name in args.steps:
            result = call_in_subprocess(measure_step, directory, step_name)
            summary = "{seconds:.0f} s ({cpu_seconds:.0f} s of CPU time), peak {peak_gb:.2f} GB".format(**result)
            print(f"{step_name}: {summary}", flush=True)


if __name__ == "__main__":
    main()
