"""Compares the default `sawtk fit` with a linear probe in scikit-learn, on any labeled images.

    python benchmarks/fit_baseline.py DIRECTORY_OR_CSV ... --seeds 1 2 3     imbalanced splits of each source
    python benchmarks/fit_baseline.py --splits DIRECTORY ...                 given labeled.csv, pool.csv and test.csv

The baseline is balanced logistic regression (C=10) on unit-length DINOv2-S features at 224 px. Finished fits are not
repeated. Fits that share a cache search about as far as with an empty one, but finish sooner.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize
from splitting import read_source, split_indices

from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.packing import unpack_classifier
from sawtk.config.schema import RunConfig
from sawtk.datasets import ImageSource, Split
from sawtk.datasets.folds import sample_stratified
from sawtk.engine.sources import build_batch_source, load_image_source
from sawtk.files.listings.listing import read_labeled_listing
from sawtk.files.table import write_table
from sawtk.inference.evaluator import predict_rows
from sawtk.runtime.device import select_device_config
from sawtk.runtime.preparation import prepare_model
from sawtk.workflows.load_config import load_run_config

BASELINE_BACKBONE = {"type": "TimmBackbone", "name": "vit_small_patch14_dinov2.lvd142m", "pretrained": True}


def write_split(source: Path, seed: int, output_directory: Path) -> None:
    paths, labels, groups = read_source(source)
    for split_name, indices in split_indices(labels, groups, seed).items():
        rows = [[paths[index], None if split_name == "pool" else labels[index], groups[index]] for index in indices]
        write_table(output_directory / f"{split_name}.csv", ["path", "label", "group"], rows)


def run_fit(split_directory: Path, work_dir: Path, cache_dir: Path, fit_arguments: list[str]) -> float:
    """Return the seconds that the command took. It has no access to the test images."""
    seconds_path = work_dir / "seconds.json"
    if not seconds_path.exists():
        command = [sys.executable, "-m", "sawtk", "fit", f"--work-dir={work_dir}", f"--cache-dir={cache_dir}"]
        start_time = time.perf_counter()
        subprocess.run([*command, f"--labeled={split_directory / 'labeled.csv'}", *fit_arguments], check=True)
        seconds_path.write_text(json.dumps(time.perf_counter() - start_time))
    return json.loads(seconds_path.read_bytes())


def compute_balanced_accuracy(labels: np.ndarray, predictions: np.ndarray) -> float:
    return 100 * float(np.mean([np.mean(predictions[labels == label] == label) for label in np.unique(labels)]))


def load_test_images(config: RunConfig, test_path: Path, test_size: int) -> ImageSource:
    """Return the labeled images, with a stratified sample of the test images as `val`.

    The test images are read as a pool. That drops each copy of a labeled image, even one with another label.
    """
    config = config.with_overrides({"data.files.unlabeled": test_path, "data.max_pool_size": None})
    images = load_image_source(config, select_device_config())
    splits, listing = images.splits, read_labeled_listing(test_path)
    label_by_path = dict(zip(listing.paths, listing.labels, strict=True))
    rows = splits.unlabeled.rows
    test = Split(rows, np.array([splits.classes.index(label_by_path[splits.names[row]]) for row in rows]))
    test = test[sample_stratified(test.labels, test_size)]
    return images.with_splits(dataclasses.replace(splits, unlabeled=test[:0], val=test))


def score_fit(work_dir: Path, test_path: Path, test_size: int = sys.maxsize) -> float:
    """Return the balanced accuracy on the test images. Unlike `sawtk predict`, this caches their features."""
    config, device_config = load_run_config(work_dir / "config.py"), select_device_config()
    classifier = prepare_model(unpack_classifier(read_checkpoint(work_dir)), device_config)
    images = load_test_images(config, test_path, test_size)
    source, test = build_batch_source(config, device_config, images, classifier.encoder), images.splits.val
    return compute_balanced_accuracy(test.labels, predict_rows(classifier, source, test.rows).labels.cpu().numpy())


def score_baseline(work_dir: Path, test_path: Path, test_size: int) -> float:
    """Score the baseline on the images that `score_fit` uses. Its features are the first block of an Ensemble's."""
    backbone = {"_delete_": True, "type": "Ensemble", "members": [{"backbone": BASELINE_BACKBONE}]}
    overrides = {"model.backbone": backbone, "model.frozen": True, "model.adapter": None}
    overrides |= {"data.cached_views.labeled": 1, "data.image_size": 224, "data.keep_aspect_ratio": False}
    config = load_run_config(work_dir / "config.py", overrides)
    source = build_batch_source(config, select_device_config(), load_test_images(config, test_path, test_size))
    labeled, test = source.splits.labeled, source.splits.val
    width = source.encoder.backbone.block_sizes[0]
    labeled_features, test_features = (
        normalize(source.load_plain_inputs(split.rows)[:, :width].float().cpu().numpy()) for split in (labeled, test)
    )
    probe = LogisticRegression(C=10, class_weight="balanced", max_iter=200).fit(labeled_features, labeled.labels)
    return compute_balanced_accuracy(test.labels, probe.predict(test_features))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="*", type=Path, help="class directories, or lists with labels and groups")
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--splits", nargs="+", type=Path, default=[], help="directories of existing splits")
    parser.add_argument("--time-limit", type=int, default=600)
    parser.add_argument("--no-pool", action="store_true", help="fit without the unlabeled images")
    parser.add_argument("--test-size", type=int, default=sys.maxsize, help="score a stratified sample of this size")
    parser.add_argument("--cache-dir", type=Path, help="a cache that all fits share (default: an empty one for each)")
    parser.add_argument("--out", type=Path, default="work_dirs/fit_baseline", help="the output directory")
    arguments = parser.parse_args()
    output_directory = arguments.out.absolute()
    split_directories = [directory.absolute() for directory in arguments.splits]
    for source in arguments.sources:
        for seed in arguments.seeds:
            split_directories.append(output_directory / "splits" / f"{source.stem}-{seed}")
            write_split(source.absolute(), seed, split_directories[-1])

    rows = ["| Split | Baseline | `fit` | Stated | Seconds | Model |", "| --- | --- | --- | --- | --- | --- |"]
    for directory in split_directories:
        work_dir = output_directory / f"{directory.name}-{arguments.time_limit}{'-no-pool' * arguments.no_pool}"
        fit_arguments = [f"--time-limit={arguments.time_limit}"]
        fit_arguments += [] if arguments.no_pool else [f"--unlabeled={directory / 'pool.csv'}"]
        seconds = run_fit(directory, work_dir, arguments.cache_dir or work_dir / "cache", fit_arguments)
        comparison = json.loads((work_dir / "comparison.json").read_bytes())
        stated = next(candidate["bacc"] for candidate in comparison["candidates"] if candidate["kept"])
        scores = [score(work_dir, directory / "test.csv", arguments.test_size) for score in (score_baseline, score_fit)]
        rows.append(
            f"| {directory.name} | {scores[0]:.1f} | {scores[1]:.1f} | {stated[0]:.1f} ± {stated[1]:.1f} "
            f"| {seconds:.0f} | {comparison['backbone']}; {comparison['method']} |"
        )
        print(rows[-1], flush=True)
    print("\n".join(rows))


if __name__ == "__main__":
    main()
