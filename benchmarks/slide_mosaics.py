"""Reports the IoU of `fit --slides` with and without the unlabeled pool, on synthetic slides.

The slides are mosaics of BreakHis fields (Spanhol, Oliveira, Petitjean and Heutte, 2016), benign against malignant.
They have no real tissue boundaries, and no patient is on two of them. The patients' split is fixed. Each seed annotates
another 2% of the training slides, runs `sawtk fit`, and trains the selected config with and without the
pool. `sawtk evaluate` scores both models on the fully annotated test slides.
"""

import argparse
import contextlib
import csv
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

from sawtk.cli.main import main as run_command
from sawtk.slides.annotations.geojson_writer import write_class_geojson

CLASSES = ("benign", "malignant")
BENIGN_SUBTYPES = ("adenosis", "fibroadenoma", "phyllodes_tumor", "tubular_adenoma")
TILE_SIZE = 112
FIELD_SIZE = np.array([3, 2]) * TILE_SIZE
"""Each field is cropped to this width and height, so that no tile spans two fields."""
COLUMN_COUNT = 10
MPP = 0.5
"""A nominal resolution. The tiles are read at the same one."""
ANNOTATED_SHARE = 0.02
ARMS = {"probe": "without the pool", "probe+pool": "with the pool"}
Field = tuple[int, Path]
"""A class index and an image file."""


def distribute_patients(list_path: Path, slide_count: int, rng: np.random.Generator) -> list[list[Field]]:
    """Return the fields of each slide. The patients of each class are distributed evenly over the slides."""
    fields_by_patient = defaultdict(list)
    with list_path.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            label = int(row["label"] not in (*BENIGN_SUBTYPES, "benign"))
            fields_by_patient[row["group"]].append((label, list_path.parent / row["path"]))
    patients = sorted(fields_by_patient.values(), key=lambda fields: (fields[0][0], rng.random()))
    return [[field for fields in patients[index::slide_count] for field in fields] for index in range(slide_count)]


def write_mosaic(path: Path, fields: list[Field]) -> tuple[np.ndarray, np.ndarray]:
    """Write a pyramid with a blank margin, and return each field's box and label."""
    positions = np.array([divmod(index, COLUMN_COUNT)[::-1] for index in range(len(fields))])
    origins = positions * FIELD_SIZE + TILE_SIZE
    mosaic = Image.new("RGB", tuple((origins.max(0) + FIELD_SIZE + TILE_SIZE).tolist()), "white")
    for origin, (_, field_path) in zip(origins.tolist(), fields, strict=True):
        with Image.open(field_path) as image:
            mosaic.paste(image.crop((0, 0, *FIELD_SIZE.tolist())), tuple(origin))
    path.parent.mkdir(parents=True, exist_ok=True)
    with tifffile.TiffWriter(path) as writer:
        for downsample in (1, 4):
            writer.write(
                np.asarray(mosaic.reduce(downsample)),
                tile=(256, 256),
                subfiletype=int(downsample > 1),
                resolution=(1e4 / MPP / downsample,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
            )
    boxes = np.hstack([origins, np.broadcast_to(FIELD_SIZE, origins.shape)])
    return boxes, np.array([label for label, _ in fields])


def write_annotations(path: Path, boxes: np.ndarray, labels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        write_class_geojson(file, boxes, labels, CLASSES)


def select_annotated_fields(labels: np.ndarray, rng: np.random.Generator) -> list[int]:
    """Return `ANNOTATED_SHARE` of a slide's fields, in equal numbers per class and at least one of each."""
    count = max(round(ANNOTATED_SHARE * len(labels) / len(CLASSES)), 1)
    return [index for label in set(labels) for index in rng.permutation(np.flatnonzero(labels == label))[:count]]


def run_seed(directory: Path, seed: int, arguments: argparse.Namespace) -> tuple[str, dict[str, dict]]:
    """Return the method that `fit` selected, and the area scores of both of `ARMS`."""

    def run_sawtk(*command: object) -> None:
        with (directory / "commands.log").open("a") as log, contextlib.redirect_stdout(log):
            run_command(list(map(str, command)))

    fit_directory = directory / f"seed_{seed}/fit"
    run_sawtk(
        *("fit", "--slides", directory / "train", "--annotations", directory / f"seed_{seed}/annotations"),
        *("--work-dir", fit_directory, "--cache-dir", directory / "cache", "--backbone", arguments.backbone),
        *("--tile-size", TILE_SIZE, "--target-mpp", MPP, "--image-size", arguments.image_size),
        *("--max-unlabeled-tiles", arguments.pool_tiles, "--time-limit", 3600),
        *("--no-finetune", "--no-flip", "--no-colour"),
    )
    method = json.loads((fit_directory / "comparison.json").read_bytes())["method"]
    scores = {}
    for arm in ARMS:  # Only fit's own model is calibrated, so both are trained again.
        model_directory = fit_directory.with_name(arm)
        run_sawtk(
            *("train", fit_directory / "config.py", "--work-dir", model_directory, "--resume", "--cfg-options"),
            *(f"default_hooks.probe.use_pool={arm != 'probe'}", "default_hooks.report=None"),
        )
        run_sawtk(
            *("evaluate", model_directory, "--slides", directory / "test"),
            *("--annotations", directory / "test_annotations", "--out-dir", model_directory / "scores"),
        )
        scores[arm] = json.loads((model_directory / "scores/metrics.json").read_bytes())["area"]
    return method, scores


def format_mean(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.1f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.1f}{spread}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("list_path", type=Path, help="a CSV file of fields with the columns path, label and group")
    parser.add_argument("--work-dir", type=Path, required=True, help="for the slides, the models and the cache")
    parser.add_argument("--backbone", default="resnet18.a1_in1k")
    parser.add_argument("--image-size", type=int, default=TILE_SIZE)
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds")
    parser.add_argument("--train-slides", type=int, default=6)
    parser.add_argument("--test-slides", type=int, default=3)
    parser.add_argument("--train-fields", type=int, default=100, help="fields per training slide")
    parser.add_argument("--test-fields", type=int, default=50, help="fields per test slide")
    parser.add_argument("--pool-tiles", type=int, default=300, help="unlabeled tiles per training slide")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    directory = arguments.work_dir.absolute()
    start_time = time.perf_counter()
    rng = np.random.default_rng(0)
    training_slides = {}
    slides = distribute_patients(arguments.list_path, arguments.train_slides + arguments.test_slides, rng)
    for index, fields in enumerate(slides):
        split_name = "train" if index < arguments.train_slides else "test"
        sample = rng.permutation(len(fields))[: getattr(arguments, f"{split_name}_fields")]
        stem = f"mosaic_{index}"
        boxes, labels = write_mosaic(directory / split_name / f"{stem}.tiff", sorted(fields[row] for row in sample))
        if split_name == "train":
            training_slides[stem] = boxes, labels
        else:
            write_annotations(directory / "test_annotations" / f"{stem}.geojson", boxes, labels)

    field_count = sum(len(labels) for _, labels in training_slides.values())
    print(f"Synthetic slides: mosaics of BreakHis fields, {field_count} of them for training. IoU in percent.")
    results = []
    for seed in range(arguments.seeds):
        rng = np.random.default_rng(seed)
        annotated_count = 0
        for stem, (boxes, labels) in training_slides.items():
            indices = select_annotated_fields(labels, rng)
            write_annotations(directory / f"seed_{seed}/annotations/{stem}.geojson", boxes[indices], labels[indices])
            annotated_count += len(indices)
        method, scores = run_seed(directory, seed, arguments)
        results.append(scores)
        ious = ", ".join(f"{scores[arm]['mean_iou']:.1f} {title}" for arm, title in ARMS.items())
        print(f"seed {seed}, {annotated_count / field_count:.1%} annotated: {ious}; fit kept {method}", flush=True)
    print("The ± is the standard deviation over the seeds.")
    for arm, title in ARMS.items():
        columns = {"mean": [scores[arm]["mean_iou"] for scores in results]}
        columns |= {name: [scores[arm]["per_class"][name]["iou"] for scores in results] for name in CLASSES}
        print(f"{title}: " + ", ".join(f"{name} {format_mean(values)}" for name, values in columns.items()))
    gains = [scores["probe+pool"]["mean_iou"] - scores["probe"]["mean_iou"] for scores in results]
    print(f"paired gain from the pool: {format_mean(gains)}; {time.perf_counter() - start_time:.0f} s in total")


if __name__ == "__main__":
    main()
