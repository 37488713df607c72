"""Runs the CUDA tests, then times a training step against USB's. It needs CIFAR-10 under --root, and no network.

python benchmarks/gpu.py [--root data]
"""

import argparse
import importlib.util
import sys
from pathlib import Path

import pytest
import torch
import usb
from timing import call_in_subprocess, time_train_step

CUDA_TESTS_PATH = Path(__file__).parents[1] / "tests/engine/test_cuda_graph.py"
AUTHORS_CONFIG = "fixmatch_saw_cifar10_lt"
USB_CONFIG = "fixmatch_saw_cifar10_lt_usb"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", default="data", help="the directory that holds CIFAR-10")
    data_root = parser.parse_args().root
    if not torch.cuda.is_available():
        sys.exit("torch.cuda.is_available() is False, expected True. Run this benchmark on a machine with a GPU.")
    if exit_code := pytest.main(["-q", str(CUDA_TESTS_PATH)]):
        sys.exit(f"pytest exited with status {int(exit_code)} on {CUDA_TESTS_PATH}, expected 0. Fix those tests first.")

    overrides = {"data.root": data_root, "train_cfg.iters_per_epoch": 1024}
    short_run_overrides = overrides | {"train_cfg.max_epochs": 1}
    cases: dict[str, tuple] = {
        "sawtk, the authors' recipe": (time_train_step, AUTHORS_CONFIG, overrides, 512),
        "sawtk, USB's recipe": (time_train_step, USB_CONFIG, overrides, 512),
        "sawtk, USB's recipe, too short to compile": (time_train_step, USB_CONFIG, short_run_overrides, 512),
    }
    if importlib.util.find_spec("semilearn"):
        for worker_count, use_amp in ((1, False), (4, True), (8, True)):
            label = f"USB, {worker_count} workers, amp={use_amp}"
            cases[label] = (usb.time_step, data_root, 100, worker_count, use_amp)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}\n\n| Step | ms |\n| --- | --- |")
    for label, (function, *arguments) in cases.items():
        print(f"| {label} | {1000 * call_in_subprocess(function, *arguments)['seconds']:.2f} |", flush=True)


if __name__ == "__main__":
    main()
