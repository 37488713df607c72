"""A run on 16-bit thermal images, whose classes differ only in intensity."""

import numpy as np
from PIL import Image

import sawtk


def write_thermal_images(directory, intensity_by_class):
    for name, intensity in intensity_by_class.items():
        (directory / name).mkdir(parents=True)
        for index, noise in enumerate(np.random.default_rng(intensity).integers(0, 40, (4, 16, 16))):
            Image.fromarray((intensity + noise).astype(np.uint16)).save(directory / name / f"{index}.tif")
    return str(directory)


def make_thermal_config(labeled, val=None):
    return dict(
        data=dict(type="ImageFiles", files=dict(labeled=labeled, val=val), image_size=16, batch_size=dict(labeled=8)),
        model=dict(type="Supervised", backbone=dict(type="QuickNet", widths=[8])),
        optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.1)),
        train_cfg=dict(max_epochs=1, iters_per_epoch=30),
        default_hooks=dict(report=None),
        env_cfg=dict(device="cpu", precision="float32"),
        log_level="ERROR",
    )


def train_thermal_run(directory):
    """Train on `directory/labeled`, and return the work directory. Held-out images are in `directory/new`."""
    write_thermal_images(directory / "new", {"cold": 29510, "warm": 29960})
    labeled = write_thermal_images(directory / "labeled", {"cold": 29500, "warm": 29970})
    sawtk.train(make_thermal_config(labeled), directory / "run")
    return directory / "run"
