"""Plots the balanced accuracy of finished runs against their training time, with one line per work directory.

python benchmarks/accuracy_by_time.py OUT.png WORK_DIR [WORK_DIR ...]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from sawtk.checkpoints.record import read_record
from sawtk.reporting.plots import encode_png


def plot_accuracy_by_time(work_dirs: list[Path]) -> Figure:
    figure = Figure((6, 3.4), layout="constrained")
    axes = figure.subplots()
    for record in map(read_record, work_dirs):
        history = record["history"]
        step_counts = np.diff([0, *(epoch["steps"] for epoch in history)])
        elapsed_minutes = np.cumsum(step_counts * [epoch["seconds_per_step"] for epoch in history]) / 60
        points = [
            (minutes, epoch["bacc"]) for minutes, epoch in zip(elapsed_minutes, history, strict=True) if "bacc" in epoch
        ]
        axes.plot(*zip(*points, strict=True), marker="o", label=f"a run of {record['steps']:,} steps")
    axes.set(xlabel="minutes of training", ylabel="balanced accuracy (%)", xlim=0)
    axes.grid(alpha=0.3)
    axes.legend(frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_path", type=Path)
    parser.add_argument("work_dirs", type=Path, nargs="+")
    arguments = parser.parse_args()
    arguments.output_path.write_bytes(encode_png(plot_accuracy_by_time(arguments.work_dirs)))


if __name__ == "__main__":
    main()
