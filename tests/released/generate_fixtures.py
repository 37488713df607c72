"""Writes the fixtures that pin a release. Run it once per release, with that release on `PYTHONPATH`.

    python tests/released/generate_fixtures.py

It uses documented interfaces only, and writes `<version>.zip` in this directory. An archive is never regenerated.

    runs/<case>/          A work directory that SIGTERM stopped in the middle of an epoch.
    fit/                  The work directory of a finished `fit`, without its cache.
    images/, backbone.pth The inputs of that `fit`. `images/new` has several pixel formats.
    expected.json         The losses and probabilities that the release computed.
"""

import contextlib
import json
import os
import shutil
import signal
import tempfile
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image

import sawtk
from sawtk.registry import ALGORITHMS, BALANCERS, HOOKS

STOP_STEP = 17  # Inside the last stage of every staged case.
WEAK_TRANSFORMS = [dict(type="RandomCrop", padding=2), dict(type="RandomFlip")]
BASE_CONFIG = dict(
    data=dict(
        type="FashionSample",
        labeled=dict(head=12, ratio=4),
        unlabeled=dict(head=16, ratio=4, shape="reversed"),
        eval_per_class=4,
        batch_size=dict(labeled=8, unlabeled=12),
        views=dict(weak=WEAK_TRANSFORMS, strong=[*WEAK_TRANSFORMS, dict(type="Cutout", size=0.3)]),
    ),
    model=dict(type="FixMatch", backbone=dict(type="QuickNet", widths=[6])),
    optim_wrapper=dict(optimizer=dict(type="SGD", lr=0.3)),
    param_scheduler=dict(shape="cosine", warmup=0.1),
    train_cfg=dict(max_epochs=4, iters_per_epoch=5),
    default_hooks=dict(saw=dict(type="SAWHook"), report=None),
    env_cfg=dict(device="cpu", precision="float32", threads=1),
    log_level="WARNING",
)
# Without these values, the unlabeled loss or the balancer would be inactive for 20 steps, or the run would collapse.
LOW_WEIGHT = {"model.unlabeled_weight": 0.05}
LOW_THRESHOLD = LOW_WEIGHT | {"model.threshold": 0.25}
ALGORITHM_OVERRIDES = dict.fromkeys(("FixMatch", "FlexMatch", "PseudoLabel", "UDA"), LOW_THRESHOLD)
ALGORITHM_OVERRIDES |= dict.fromkeys(("FreeMatch", "SoftMatch"), LOW_WEIGHT)
BALANCER_OPTIONS = {
    "Adsh": dict(threshold=0.25),
    "CReST": dict(generations=3, align=True),
    "DARP": dict(interval=3),
    "DASO": dict(interval=3),
    "SimPro": dict(threshold=0.25),
}
STOP_STEPS = {"CRT": 19}
FIT_OVERRIDES = {
    "model.backbone.options": dict(channels=[4, 4, 8, 8], stem_width=8),
    "train_cfg": dict(max_epochs=2, iters_per_epoch=15),
    "env_cfg": dict(device="cpu", precision="float32", threads=1),
}


@contextlib.contextmanager
def stop_at_step(step):
    """Raise SIGTERM after a step. The logger hook sends it, so the stored config names no custom hook."""
    logger_hook = HOOKS.get("LoggerHook")

    def send_signal(_hook, runner, **_):
        if runner.iter + 1 == step:
            os.kill(os.getpid(), signal.SIGTERM)

    original_method = logger_hook.after_train_iter
    logger_hook.after_train_iter = send_signal
    with contextlib.suppress(KeyboardInterrupt):
        yield
    logger_hook.after_train_iter = original_method


def list_cases():
    """Return the config overrides of each algorithm, balancer, optimizer and RandAugment policy."""
    ALGORITHMS.import_from_location()
    BALANCERS.import_from_location()
    cases = {}
    for name in ALGORITHMS.module_dict:
        cases[name] = {"model.type": name} | ALGORITHM_OVERRIDES.get(name, {})
    for name in BALANCERS.module_dict:
        cases[name] = LOW_THRESHOLD | {"model.balancers.method": dict(type=name, **BALANCER_OPTIONS.get(name, {}))}
    for name in ("AdamW", "Muon"):
        cases[name] = LOW_THRESHOLD | {"optim_wrapper.optimizer": dict(type=name, lr=0.01)}
    for policy in ("saw", "fixmatch"):
        strong_transforms = [dict(type="RandAugment", policy=policy), dict(type="RandomResizedCrop")]
        cases[f"RandAugment-{policy}"] = LOW_WEIGHT | {"model.threshold": 0, "data.views.strong": strong_transforms}
    return cases


def load_sample(split):
    with np.load(Path(sawtk.__file__).parent / "datasets/sample/fashion.npz") as sample:
        return sample[f"{split}-images-idx3-ubyte"], sample[f"{split}-labels-idx1-ubyte"]


def predict_probabilities(work_dir, images):
    return sawtk.load(work_dir, "cpu", precision="float32").predict_proba(images).tolist()


def write_run(name, overrides):
    """Write the stopped run, and return the results of the stopped and the uninterrupted one."""
    work_dir = Path("runs", name)
    images = load_sample("t10k")[0][:4]
    with stop_at_step(STOP_STEPS.get(name, STOP_STEP)):
        sawtk.train(BASE_CONFIG, work_dir, overrides=overrides)
    record = sawtk.train(BASE_CONFIG, Path("uninterrupted", name), overrides=overrides)
    return {
        "overrides": overrides,
        "losses": [
            [epoch[f"loss_{term}"] for term in ("labeled", "unlabeled", "other")] for epoch in record["history"]
        ],
        "stopped_probabilities": predict_probabilities(work_dir, images),
        "final_probabilities": predict_probabilities(Path("uninterrupted", name), images),
    }


def write_fit():
    """Write the images and the work directory of a `fit`, and return its probabilities by file name."""
    images, labels = load_sample("train")
    for label, name in ((0, "shirt"), (1, "trouser"), (7, "sneaker")):
        for position, index in enumerate(np.flatnonzero(labels == label)[:18]):
            directory = Path("images/labeled", name) if position < 12 else Path("images/unlabeled")
            directory.mkdir(parents=True, exist_ok=True)
            Image.fromarray(images[index]).save(directory / f"{index}.png")
    gray = load_sample("t10k")[0][0]
    new_images = {
        "gray.png": gray,
        "full_range_16_bit.png": gray.astype(np.uint16) * 257,
        "low_range_16_bit.tif": gray.astype(np.uint16) * 16,
        "transparent.png": np.dstack([gray // 2, gray, gray // 4, gray]),
    }
    Path("images/new").mkdir()
    for name, pixels in new_images.items():
        Image.fromarray(pixels).save(Path("images/new", name))
    torch.manual_seed(0)
    backbone = timm.create_model("test_resnet", **FIT_OVERRIDES["model.backbone.options"], num_classes=0)
    torch.save(backbone.state_dict(), "backbone.pth")
    options = dict(backbone="test_resnet", weights="backbone.pth", image_size=32, overrides=FIT_OVERRIDES)
    sawtk.fit("images/labeled", "images/unlabeled", work_dir="fit", **options)
    shutil.rmtree("fit/cache")
    return {name: predict_probabilities("fit", f"images/new/{name}")[0] for name in new_images}


if __name__ == "__main__":
    archive = Path(__file__).absolute().with_name(sawtk.__version__)
    if Path(f"{archive}.zip").exists():
        raise SystemExit(f"{archive}.zip exists, and the fixtures of a release are never regenerated.")
    with tempfile.TemporaryDirectory() as temporary_directory, contextlib.chdir(temporary_directory):
        runs = {name: write_run(name, overrides) for name, overrides in list_cases().items()}
        expected = {"base_config": BASE_CONFIG, "runs": runs, "fit_probabilities": write_fit()}
        Path("expected.json").write_text(json.dumps(expected))
        for directory in [Path("uninterrupted"), *(log.parent for log in Path().glob("[rf]*/**/*.log"))]:
            shutil.rmtree(directory, ignore_errors=True)
        shutil.make_archive(str(archive), "zip")
