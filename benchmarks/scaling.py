"""Measures how the cost of steps, hooks and tables grows with the class count and the pool, on a linear model."""

import tempfile

import numpy as np
from timing import Comparison, time_call, time_train_step
from torch import nn

import sawtk
from sawtk.datasets import Dataset, Split, Splits
from sawtk.registry import BACKBONES, DATASETS


@DATASETS.register_module()
class NoiseDataset(Dataset):
    """Random 4 px images: five labeled and five test images per class, and `pool_count` unlabeled images."""

    def __init__(self, num_classes: int, pool_count: int) -> None:
        super().__init__()
        self.num_classes = num_classes
        self.pool_count = pool_count

    def load(self) -> Splits:
        labeled_count = 5 * self.num_classes
        rows = np.arange(2 * labeled_count + self.pool_count)
        labeled, test, pool = (
            Split(split_rows, split_rows % self.num_classes)
            for split_rows in np.split(rows, [labeled_count, 2 * labeled_count])
        )
        images = np.random.default_rng(0).integers(0, 256, (len(rows), 4, 4, 3), np.uint8)
        class_names = tuple(map(str, range(self.num_classes)))
        return Splits(class_names, images, labeled, pool, test, "test", "")


@BACKBONES.register_module(name="Flatten")
def build_flatten_backbone() -> nn.Module:
    return nn.Flatten()


def _build_config(num_classes: int, pool_count: int, count_mode: str, step_count: int) -> dict:
    return {
        "data": {"type": "NoiseDataset", "num_classes": num_classes, "pool_count": pool_count},
        "model": {"type": "FlexMatch", "backbone": {"type": "Flatten"}},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.01}},
        "train_cfg": {"max_epochs": 1, "iters_per_epoch": step_count},
        "default_hooks": {"saw": {"count": count_mode}, "report": None},
        "log_level": "ERROR",
    }


def _time_run(config: dict) -> float:
    with tempfile.TemporaryDirectory() as work_dir:
        return time_call(lambda: sawtk.train(config, work_dir))


def compare_problem_sizes() -> list[Comparison]:
    """Time a large problem, with a small one as the baseline."""
    problem_sizes = ((10, 10**4), (1000, 10**6))
    label = "1,000 classes and 1,000,000 images, against 10 and 10,000"
    timings = [time_train_step(_build_config(*size, "table", 1000), {}, 500) for size in problem_sizes]
    comparisons = [Comparison(f"A step, {label}", *(timing["seconds"] for timing in timings))]
    for count_mode in ("table", "pass"):
        durations = [_time_run(_build_config(*size, count_mode, 1)) for size in problem_sizes]
        comparisons.append(Comparison(f"Setup and the end of an epoch with SAW's {count_mode}, {label}", *durations))
    return comparisons
