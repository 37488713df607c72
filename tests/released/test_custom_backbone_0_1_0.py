"""Release 0.1.0 wrote `custom_backbone_0_1_0` with the toy dataset and backbone. It is never regenerated."""

import shutil
from pathlib import Path

import pytest
import toy

import sawtk
from sawtk.registry import HOOKS

STORED_HOOK_NAME = "Trip"


@pytest.fixture
def work_dir(tmp_path, monkeypatch):
    monkeypatch.setitem(HOOKS.module_dict, STORED_HOOK_NAME, toy.SignalHook)
    return shutil.copytree(Path(__file__).with_name("custom_backbone_0_1_0"), tmp_path / "run")


def test_checkpoint_predicts_the_toy_classes(work_dir):
    assert sawtk.load(work_dir).predict(toy.make_images([0, 1, 2, 3])) == ["red", "green", "blue", "yellow"]


def test_work_dir_has_a_report(work_dir):
    assert "Confusion matrix" in sawtk.report(work_dir).read_text()


def test_checkpoint_resumes(work_dir):
    overrides = {"train_cfg.max_epochs": 9, "custom_hooks": [dict(type=STORED_HOOK_NAME)]}
    assert sawtk.train(toy.make_config(), work_dir, resume=True, overrides=overrides)["steps"] == 45
