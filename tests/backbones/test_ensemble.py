import numpy as np
import pytest
import torch
import toy

import sawtk
from sawtk.backbones.architecture import remove_weight_sources
from sawtk.errors import SawtkError
from sawtk.registry import BACKBONES

RESNET = {"type": "TimmBackbone", "name": "test_resnet"}
MEMBERS = [
    {"backbone": {"type": "TimmBackbone", "name": "test_vit"}, "image_size": 32, "views": ["none", "rotate90"]},
    {"backbone": RESNET, "image_size": 48, "views": ["horizontal", "grayscale"], "stage_count": 2},
]


def build_ensemble(members):
    return BACKBONES.build({"type": "Ensemble", "members": members}, image_size=40).eval()


def test_each_block_has_unit_norm():
    ensemble = build_ensemble(MEMBERS)
    blocks = ensemble(torch.rand(2, 3, 40, 40)).split(ensemble.block_sizes, 1)
    torch.testing.assert_close(torch.stack([block.norm(dim=1) for block in blocks]), torch.ones(5 + 3, 2))


@pytest.mark.parametrize(("views", "expected"), [(["none"], False), (["none", "horizontal"], True)])
def test_averaging_a_flip_makes_the_features_invariant(views, expected):
    ensemble, images = build_ensemble([{"backbone": RESNET, "views": views}]), torch.rand(2, 3, 40, 40)
    assert ensemble(images).allclose(ensemble(images.flip(3)), atol=1e-6) == expected


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ([], "at least one"),
        ([{"backbone": RESNET, "views": ["upside"]}], "views"),
        ([{"backbone": RESNET, "views": []}], "views"),
        ([{"backbone": RESNET, "size": 32}], "size"),
        ([{"backbone": {"name": "test_resnet"}}], "type"),
    ],
)
def test_invalid_members_are_rejected(members, message):
    with pytest.raises(SawtkError, match=message):
        build_ensemble(members)


def test_stored_members_read_no_file():
    config = {"type": "Ensemble", "members": [{"backbone": RESNET | {"weights": "other.pth", "pretrained": True}}]}
    assert remove_weight_sources(config)["members"][0]["backbone"] == RESNET | {"weights": None, "pretrained": False}


@pytest.fixture(scope="module")
def probe_run(tmp_path_factory):
    """A run without gradient steps on cached features, and its record."""
    directory = tmp_path_factory.mktemp("ensemble")
    for label in range(3):
        toy.write_images(directory / "labeled" / str(label), label, 6, seed=label)
        toy.write_images(directory / "val" / str(label), label, 3, seed=10 + label)
    files = {"labeled": str(directory / "labeled"), "val": str(directory / "val")}
    config = {
        "data": {"type": "ImageFiles", "files": files, "image_size": 40, "cached_views": {"labeled": 1}},
        "model": {"type": "Supervised", "frozen": True, "backbone": {"type": "Ensemble", "members": MEMBERS}},
        "default_hooks": {"probe": {}, "report": None},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 0.1}},
        "train_cfg": {"max_epochs": 1, "iters_per_epoch": 0},
        "env_cfg": {"device": "cpu", "precision": "float32"},
    }
    return directory, config, sawtk.train(config, directory / "run")


def test_probe_on_cached_views_classifies_pixels(probe_run):
    directory, _, record = probe_run
    assert (record["steps"], record["headline"]["bacc"]) == (0, 100)
    assert sawtk.load(directory / "run", "cpu").predict(directory / "val") == list(np.repeat(["0", "1", "2"], 3))


def test_ensemble_is_one_onnx_file(probe_run, tmp_path):
    assert sawtk.export(probe_run[0] / "run", tmp_path / "model.onnx") < 1e-3


def test_finished_probe_resumes_unchanged(probe_run):
    directory, config, record = probe_run
    assert sawtk.train(config, directory / "run", resume=True)["history"] == record["history"]


def test_run_without_steps_or_probe_is_rejected(probe_run, tmp_path):
    with pytest.raises(SawtkError, match="nothing would train"):
        sawtk.train(probe_run[1], tmp_path, overrides={"default_hooks.probe": None})
