"""Times each interface against its baseline, on the CPU. Run it on an idle machine.

    python benchmarks/speed.py [SUITE ...] [--root data]

CIFAR-10 must be under --root. The comparison with USB is skipped unless `semilearn` can be imported;
`usb.py` has the installation command.
"""

import argparse
import functools
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

os.environ["CUDA_VISIBLE_DEVICES"] = ""

import augmentation
import baseline
import numpy as np
import scaling
import torch
import usb
import whole_epoch
from PIL import Image
from timing import Comparison, StepTiming, call_in_subprocess, time_call, time_train_step

import sawtk
from sawtk.engine.sources import build_batch_source, load_image_source, load_source
from sawtk.inference.evaluator import predict_rows
from sawtk.models import Encoder
from sawtk.runtime.preparation import prepare_model
from sawtk.runtime.process import setup_process
from sawtk.workflows.load_config import load_run_config

AUTHORS_CONFIG = "fixmatch_saw_cifar10_lt"
USB_CONFIG = "fixmatch_saw_cifar10_lt_usb"
IMAGE_FILES_CONFIG = str(Path(__file__).parents[1] / "examples" / "own_images.py")
CIFAR_STEP_COUNT = 6
IMAGE_FILES_STEP_COUNT = 4


def write_photos(parent_directory: Path, image_count: int, image_size: tuple[int, int], extension: str) -> str:
    """Write synthetic photos of `image_size` (width, height) in two classes unless they exist; return their directory.

    Each is a smooth color field plus fine noise, which has about the compression ratio of a photograph.
    """
    width, height = image_size
    directory = parent_directory / f"{image_count}-{width}x{height}-{extension}"
    if not directory.exists():
        for class_name in "ab":
            (directory / class_name).mkdir(parents=True)
        rng = np.random.default_rng(image_count)
        noise = rng.integers(0, 12, (height, width, 3), np.uint8)
        for index in range(image_count):
            color_field = Image.fromarray(rng.integers(0, 240, (12, 16, 3), np.uint8)).resize(image_size)
            path = directory / "ab"[index % 2] / f"{index}.{extension}"
            Image.fromarray(np.asarray(color_field) + noise).save(path, quality=90)
    return str(directory)


def write_training_photos(parent_directory: Path) -> str:
    return write_photos(parent_directory, 80, (1024, 768), "jpg")


def build_image_overrides(image_directory: str) -> dict:
    """Return overrides of `IMAGE_FILES_CONFIG` that use `image_directory` as both the labeled set and the pool."""
    files = {"labeled": image_directory, "unlabeled": None}
    return {"data.files": files, "data.pool_includes_labeled": True, "model.backbone.pretrained": False}


def _build_step_comparison(label: str, baseline_timing: StepTiming, sawtk_timing: StepTiming) -> Comparison:
    label = f"{label} (peak {baseline_timing['peak_gb']:.2f} and {sawtk_timing['peak_gb']:.2f} GB)"
    return Comparison(label, baseline_timing["seconds"], sawtk_timing["seconds"])


def compare_steps(data_root: str, temp_directory: Path) -> Iterator[Comparison]:
    overrides = {"data.root": data_root}
    if importlib.util.find_spec("semilearn"):
        yield _build_step_comparison(
            "Step, USB's recipe, against USB",
            call_in_subprocess(usb.time_step, data_root, CIFAR_STEP_COUNT),
            call_in_subprocess(time_train_step, USB_CONFIG, overrides, CIFAR_STEP_COUNT),
        )
    yield _build_step_comparison(
        "Step, the authors' recipe",
        call_in_subprocess(baseline.time_cifar_step, data_root, CIFAR_STEP_COUNT),
        call_in_subprocess(time_train_step, AUTHORS_CONFIG, overrides, CIFAR_STEP_COUNT),
    )
    image_directory = write_training_photos(temp_directory)
    overrides = build_image_overrides(image_directory)
    yield _build_step_comparison(
        "Step, ResNet-18 at 224 px",
        call_in_subprocess(baseline.time_image_files_step, image_directory, IMAGE_FILES_STEP_COUNT),
        call_in_subprocess(time_train_step, IMAGE_FILES_CONFIG, overrides, IMAGE_FILES_STEP_COUNT),
    )


def compare_epoch(data_root: str, _: Path) -> Iterator[Comparison]:
    durations = call_in_subprocess(whole_epoch.time_epoch, AUTHORS_CONFIG, data_root)
    yield Comparison("A complete epoch, against the network alone", *durations)


def time_evaluation(data_root: str, image_count: int) -> float:
    device_config = setup_process()
    config = load_run_config(AUTHORS_CONFIG, {"data.root": data_root})
    source = load_source(config, device_config)
    encoder = prepare_model(Encoder(config.model["backbone"], 32, (0.5,) * 3, (0.25,) * 3), device_config)
    return time_call(lambda: predict_rows(encoder, source, source.pool.rows[:image_count]), 2)


def time_prediction(work_dir: str, image_directory: str) -> float:
    predictor = sawtk.load(work_dir)
    return time_call(lambda: predictor.predict_proba(image_directory), 2)


def time_feature_extraction(image_directory: str) -> float:
    """Time the path from files to cached features, with empty caches. As in the baseline, model setup is excluded."""
    device_config = setup_process()
    overrides = build_image_overrides(image_directory)
    overrides |= {"model.type": "Supervised", "model.frozen": True, "data.cached_views.labeled": 1}
    durations = []
    for _ in range(2):
        with tempfile.TemporaryDirectory() as work_dir:
            config = load_run_config(IMAGE_FILES_CONFIG, overrides | {"work_dir": work_dir})
            start_time = time.perf_counter()
            image_source = load_image_source(config, device_config)
            decoding_seconds = time.perf_counter() - start_time
            source = build_batch_source(config, device_config, image_source)
            embedding_seconds = time_call(functools.partial(source.load_plain_inputs, source.splits.labeled.rows))
            durations.append(decoding_seconds + embedding_seconds)
    return min(durations)


def compare_inference(data_root: str, temp_directory: Path) -> Iterator[Comparison]:
    yield Comparison(
        "Evaluation or counting pass, 1,024 images",
        call_in_subprocess(baseline.time_evaluation, 1024),
        call_in_subprocess(time_evaluation, data_root, 1024),
    )
    work_dir = str(temp_directory / "inference")
    overrides = build_image_overrides(write_training_photos(temp_directory))
    overrides |= {"train_cfg": {"max_epochs": 1, "iters_per_epoch": 1}, "model.type": "Supervised"}
    sawtk.train(IMAGE_FILES_CONFIG, work_dir, overrides=overrides | {"log_level": "ERROR"})
    for file_description, image_count, image_size, extension in (
        ("12-megapixel JPEGs", 16, (4000, 3000), "jpg"),
        ("32 px PNGs", 64, (32, 32), "png"),
    ):
        image_directory = write_photos(temp_directory, image_count, image_size, extension)
        label = f"ResNet-18, {image_count} {file_description}"
        baseline_seconds = call_in_subprocess(baseline.time_prediction, image_directory)
        prediction_seconds = call_in_subprocess(time_prediction, work_dir, image_directory)
        yield Comparison(f"Predict, {label}", baseline_seconds, prediction_seconds)
        extraction_seconds = call_in_subprocess(time_feature_extraction, image_directory)
        yield Comparison(f"Features, {label}", baseline_seconds, extraction_seconds)


def _time_python_command(*arguments: str) -> float:
    return time_call(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True), 2)


def compare_startup(data_root: str, temp_directory: Path) -> Iterator[Comparison]:
    yield Comparison(
        "sawtk --help, against an empty Python program",
        _time_python_command("-c", "pass"),
        _time_python_command("-m", "sawtk", "--help"),
    )
    work_dir = str(temp_directory / "startup")
    exit_at_first_step_code = (
        "import os, sawtk; from sawtk.engine.train_step import TrainStep; TrainStep.__call__ = lambda *_: os._exit(0); "
        f"sawtk.train({AUTHORS_CONFIG!r}, {work_dir!r}, overrides={{'data.root': {data_root!r}}})"
    )
    yield Comparison(
        "To the first step, against importing torch and timm",
        _time_python_command("-c", "import os, timm; os._exit(0)"),
        _time_python_command("-c", exit_at_first_step_code),
    )
    overrides = {"train_cfg": {"max_epochs": 2000, "iters_per_epoch": 1000}}
    yield Comparison(
        "Demo step 1,000,000, against step 1",
        *(time_train_step("demo", overrides, 100, first_step)["seconds"] for first_step in (0, 10**6)),
    )


def compare_methods(data_root: str, _: Path) -> Iterator[Comparison]:
    """Time the methods that add no forward pass. FixMatch is timed before and after each, to cancel CPU speed drift."""
    base_overrides = {"data.root": data_root, "train_cfg.iters_per_epoch": 1000}

    def time_method(overrides: dict) -> float:
        return time_train_step("fixmatch_cifar10_lt_small", base_overrides | overrides, 58)["seconds"]

    method_overrides: dict[str, dict] = {
        name: {"model.type": name} for name in ("UDA", "FlexMatch", "FreeMatch", "SoftMatch")
    }
    balancer_options: dict[str, dict] = {"DARP": {"start": 0}, "CReST": {"align": True}}
    for name in ("LogitAdjustment", "DARP", "CReST", "ABC", "Adsh", "DebiasPL", "ACR", "SimPro", "ADELLO", "PoolPrior"):
        method_overrides[name] = {"model.balancers.method": {"type": name, **balancer_options.get(name, {})}}
    fixmatch_durations = [time_method({})]
    for name, overrides in method_overrides.items():
        method_seconds = time_method(overrides)
        fixmatch_durations.append(time_method({}))
        yield Comparison(f"Step with {name}, against FixMatch", sum(fixmatch_durations[-2:]) / 2, method_seconds)


SUITES: dict[str, Callable[[str, Path], Iterable[Comparison]]] = {
    "steps": compare_steps,
    "epoch": compare_epoch,
    "inference": compare_inference,
    "augmentation": lambda *_: augmentation.compare_augmentations(),
    "start-up": compare_startup,
    "methods": compare_methods,
    "scaling": lambda *_: scaling.compare_problem_sizes(),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; the default is all")
    parser.add_argument("--root", type=Path, default="data", help="the directory that holds CIFAR-10")
    arguments = parser.parse_args()
    print(f"{setup_process()}, {torch.backends.cpu.get_cpu_capability()}\n")
    print("| Operation | Baseline (s) | sawtk (s) | Baseline / sawtk |\n| --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temp_directory:
        for suite_name in arguments.suites or SUITES:
            comparisons = SUITES[suite_name](str(arguments.root.absolute()), Path(temp_directory))
            for label, baseline_seconds, sawtk_seconds in comparisons:
                speedup = baseline_seconds / sawtk_seconds
                print(f"| {label} | {baseline_seconds:.3g} | {sawtk_seconds:.3g} | {speedup:.2f} |", flush=True)


if __name__ == "__main__":
    main()
