"""Runs the default `sawtk fit` on public datasets written as image files, and scores it on their test images.

    python benchmarks/fit_quality.py main       CIFAR-10, 100/1000 at ratio 20, timed as a command from a cold cache
    python benchmarks/fit_quality.py pools      four other pools, three splits each, against labels only
    python benchmarks/fit_quality.py others     Fashion-MNIST and CIFAR-100

The runs share one cache, and finished runs are not repeated.
"""

import argparse
import json
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from fit_baseline import score_fit
from PIL import Image

import sawtk
from sawtk.datasets import Splits
from sawtk.datasets.long_tail import ClassDistribution
from sawtk.files.table import write_table
from sawtk.randomness import derive_seed
from sawtk.registry import DATASETS

FileList = list[tuple[str, str]]
"""The path and the class name of each image."""

LABELED_COUNTS = ClassDistribution(100, 20).compute_counts(10)
POOL_COUNTS = ClassDistribution(1000, 20).compute_counts(10)
HALF_POOL_COUNTS = ClassDistribution(500, 20).compute_counts(10)


class FitFiles(NamedTuple):
    labeled: FileList
    pool: FileList
    test: FileList


class DatasetExporter:
    """Writes the first `images_per_class` training images of each class, and the test images, as PNGs on demand."""

    def __init__(
        self,
        name: str,
        images_per_class: int,
        data_root: str,
        output_directory: Path,
        test_images_per_class: int | None = None,
    ) -> None:
        config = {"type": name, "root": data_root, "labeled": {"head": images_per_class}}
        self.splits: Splits = DATASETS.build(config | {"eval_per_class": test_images_per_class}).load()
        self.image_directory = output_directory / name
        self.images_per_class = images_per_class

    def export_splits(self, labeled_counts: list[int], pool_counts: list[int], split_index: int = 0) -> FitFiles:
        """Return disjoint files with these class counts. Each `split_index` labels the next images of each class."""
        labeled_files, pool_files = [], []
        for label, (labeled_count, pool_count) in enumerate(zip(labeled_counts, pool_counts, strict=True)):
            image_count = labeled_count + pool_count
            rows = label * self.images_per_class + np.arange(max(image_count, (split_index + 1) * labeled_count))
            rows = np.roll(rows, -split_index * labeled_count)[:image_count]
            files = self._export_rows(rows, np.full(image_count, label))
            labeled_files += files[:labeled_count]
            pool_files += files[labeled_count:]
        return FitFiles(labeled_files, pool_files, self._export_rows(self.splits.val.rows, self.splits.val.labels))

    def _export_rows(self, rows: np.ndarray, labels: np.ndarray) -> FileList:
        files = []
        for row, label in zip(rows, labels, strict=True):
            class_name = self.splits.classes[label]
            path = self.image_directory / class_name / f"{row}.png"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(self.splits.images[row]).save(path)
            files.append((str(path), class_name))
        return files


def run_fit(output_directory: Path, run_name: str, files: FitFiles, time_command: bool = False) -> dict:
    """Return the test `bacc` and the selected `method` of one fit, which has no access to `files.test`."""
    work_dir = output_directory / "runs" / run_name
    cache_dir = output_directory / "cache"
    result_path = work_dir / "result.json"
    if not result_path.exists():
        for split_name, rows in files._asdict().items():
            write_table(work_dir / f"{split_name}.csv", ["path", "label"], rows)
        labeled_path = work_dir / "labeled.csv"
        pool_path = work_dir / "pool.csv" if files.pool else None
        if time_command:
            command = [sys.executable, "-m", "sawtk", "fit", f"--labeled={labeled_path}", f"--unlabeled={pool_path}"]
            start_time = time.perf_counter()
            subprocess.run([*command, f"--work-dir={work_dir}", f"--cache-dir={cache_dir}"], check=True)
            print(f"The command took {time.perf_counter() - start_time:.0f} s.", flush=True)
        else:
            sawtk.fit(labeled_path, pool_path, work_dir=work_dir, cache_dir=cache_dir, log_fn=lambda _: None)
        method = json.loads((work_dir / "comparison.json").read_bytes())["method"]
        result_path.write_text(json.dumps({"bacc": score_fit(work_dir, work_dir / "test.csv"), "method": method}))
    return json.loads(result_path.read_bytes())


def compare_with_labels_only(output_directory: Path, name: str, cases: list[FitFiles]) -> None:
    """Print the mean test score over `cases`, with and without their pools."""
    pool_results = [run_fit(output_directory, f"{name}-{index}", files) for index, files in enumerate(cases)]
    baseline_results = [
        run_fit(output_directory, f"labels-only-{derive_seed(*map(str, files.labeled)):x}", files._replace(pool=[]))
        for files in cases
    ]
    pool_score = np.mean([result["bacc"] for result in pool_results])
    baseline_score = np.mean([result["bacc"] for result in baseline_results])
    methods = [result["method"] for result in pool_results]
    print(f"{name}: {pool_score:.1f}, labels only {baseline_score:.1f}; selected {methods}", flush=True)


def export_fashion_mnist(data_root: str, output_directory: Path) -> FitFiles:
    exporter = DatasetExporter("FashionMNIST", 1100, data_root, output_directory, test_images_per_class=100)
    return exporter.export_splits(LABELED_COUNTS, HALF_POOL_COUNTS)


def evaluate_long_tailed_pool(data_root: str, output_directory: Path) -> None:
    files = DatasetExporter("CIFAR10", 1100, data_root, output_directory).export_splits(LABELED_COUNTS, POOL_COUNTS)
    run_fit(output_directory, "long-tailed-0", files, time_command=True)
    compare_with_labels_only(output_directory, "long-tailed", [files])


def evaluate_mismatched_pools(data_root: str, output_directory: Path) -> None:
    exporter = DatasetExporter("CIFAR10", 1100, data_root, output_directory)
    for name, pool_counts, out_of_distribution_files in (
        ("uniform", [200] * 10, []),
        ("reversed", HALF_POOL_COUNTS[::-1], []),
        ("missing a class", [*POOL_COUNTS[:7], 0, *POOL_COUNTS[8:]], []),
        ("half Fashion-MNIST", HALF_POOL_COUNTS, export_fashion_mnist(data_root, output_directory).pool),
    ):
        cases = [exporter.export_splits(LABELED_COUNTS, pool_counts, split_index) for split_index in range(3)]
        cases = [files._replace(pool=files.pool + out_of_distribution_files) for files in cases]
        compare_with_labels_only(output_directory, name, cases)


def evaluate_additional_datasets(data_root: str, output_directory: Path) -> None:
    compare_with_labels_only(output_directory, "Fashion-MNIST", [export_fashion_mnist(data_root, output_directory)])
    exporter = DatasetExporter("CIFAR100", 60, data_root, output_directory, test_images_per_class=10)
    files = exporter.export_splits(
        ClassDistribution(20, 10).compute_counts(100), ClassDistribution(40, 10).compute_counts(100)
    )
    compare_with_labels_only(output_directory, "CIFAR-100", [files])


SUITES = {"main": evaluate_long_tailed_pool, "pools": evaluate_mismatched_pools, "others": evaluate_additional_datasets}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--root", default="data", help="the directory that holds the datasets")
    parser.add_argument("--out", type=Path, default="work_dirs/fit_quality", help="the output directory")
    arguments = parser.parse_args()
    SUITES[arguments.suite](arguments.root, arguments.out.absolute())


if __name__ == "__main__":
    main()
