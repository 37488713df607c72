"""Synthetic held-out predictions, and models that store them."""

import csv

import torch

from sawtk.calibration.state import Calibration, HeldOutPredictions
from sawtk.calibration.unknown import UnknownDetector
from sawtk.checkpoints.format import read_checkpoint, write_checkpoint

CLASSES = ["ok", "scratch", "dent"]


def sample_held_out(class_counts, separation=2.5, seed=0, group_size=1):
    """Return the exact posteriors of Gaussian classes. The images of a group are identical."""
    labels = torch.arange(len(class_counts)).repeat_interleave(torch.tensor(class_counts))
    noise = torch.randn(len(labels), len(class_counts), generator=torch.Generator().manual_seed(seed))
    probabilities = (separation * (separation * torch.eye(len(class_counts))[labels] + noise)).softmax(1)
    tensors = probabilities, torch.zeros(len(labels)), labels, torch.arange(len(labels))
    return HeldOutPredictions(*(tensor.repeat_interleave(group_size, 0) for tensor in tensors))


def build_calibration(class_counts=(200, 200, 200), separation=2.5, seed=0, group_size=1, **fields):
    held_out = sample_held_out(class_counts, separation, seed, group_size)
    return Calibration(**{"scale": 1.0, "bias": torch.zeros(len(class_counts)), "held_out": held_out} | fields)


def build_detector(feature_count, class_count):
    """Return a detector with both terms."""
    references = torch.eye(feature_count)
    line = torch.tensor([2.0, -6.0])
    kernel = torch.tensor([4.0, 0.9])
    return UnknownDetector(
        references[:3], line, torch.tensor(0.5), references[1:], kernel, torch.linspace(0, 1, class_count), line
    )


def store_calibration(work_dir, with_detector=False, **fields):
    checkpoint = read_checkpoint(work_dir)
    class_count, feature_count = checkpoint["classifier"]["state"]["weight"].shape
    detector = build_detector(feature_count, class_count) if with_detector else None
    calibration = build_calibration([200] * class_count, detector=detector, **fields)
    write_checkpoint(work_dir / "latest.pth", checkpoint | {"calibration": calibration.to_dict()})
    return work_dir


def read_calibration(work_dir):
    return Calibration.from_checkpoint(read_checkpoint(work_dir))


def read_csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))
