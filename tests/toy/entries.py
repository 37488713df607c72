"""A tiny dataset and backbone, and a hook that sends signals. Subprocesses register them through custom_imports."""

import os
import signal

import numpy as np
from mmengine.hooks import Hook
from PIL import Image
from torch import nn

from sawtk.datasets.benchmark_base import Benchmark, RawDataset
from sawtk.registry import BACKBONES, DATASETS, HOOKS

CLASS_COLORS = np.array([[200, 60, 60], [60, 200, 60], [60, 60, 200], [190, 190, 60]])


def make_images(labels, image_size=8, seed=0):
    noise = np.random.default_rng(seed).normal(0, 40, (len(labels), image_size, image_size, 3))
    return (CLASS_COLORS[labels][:, None, None] + noise).clip(0, 255).astype(np.uint8)


def write_images(directory, label, count, seed, image_size=16):
    directory.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(make_images([label] * count, image_size, seed)):
        Image.fromarray(image).save(directory / f"{seed}_{index}.png")


@DATASETS.register_module()
class Toy(Benchmark):
    files = []
    archives = {}

    def read_raw_dataset(self):
        train_labels = np.arange(400) % 4
        test_labels = np.arange(43) % 4
        return RawDataset(
            ("red", "green", "blue", "yellow"),
            (make_images(train_labels), train_labels),
            (make_images(test_labels, seed=1), test_labels),
        )


@BACKBONES.register_module(name="toy_net")
def build_toy_network(width=8, noisy=True):
    """Build a one-layer CNN. `noisy` adds BatchNorm and dropout, whose outputs depend on the batch and the rank."""
    noisy_layers = [nn.BatchNorm2d(width), nn.Dropout(0.1)] if noisy else []
    return nn.Sequential(nn.Conv2d(3, width, 3, 2), *noisy_layers, nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten())


@HOOKS.register_module()
class SignalHook(Hook):
    """Signals its process as SEND_SIGNAL specifies: `<hook point> <step> <signal> <rank>`, or does nothing."""

    def _send_signal_if_due(self, runner, hook_point):
        target_point, step, signal_name, rank = os.environ.get("SEND_SIGNAL", "- 0 - 0").split()
        if (hook_point, runner.iter, runner.rank) == (target_point, int(step), int(rank)):
            os.kill(os.getpid(), getattr(signal, f"SIG{signal_name}"))

    def after_train_iter(self, runner, **_):
        self._send_signal_if_due(runner, "after_train_iter")

    def after_train_epoch(self, runner):
        self._send_signal_if_due(runner, "after_train_epoch")
