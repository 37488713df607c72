import pytest
import toy

import sawtk
from sawtk.algorithms import FixMatch
from sawtk.config.diff import diff_configs
from sawtk.errors import Interrupted, SawtkError
from sawtk.workflows.load_config import load_run_config

TWO_BALANCERS = {"shift": dict(type="LabelShift"), "daso": dict(type="DASO")}


def train_until_step(config, work_dir, step, monkeypatch):
    monkeypatch.setenv("SEND_SIGNAL", f"after_train_iter {step} TERM 0")
    with pytest.raises(Interrupted):
        sawtk.train(config, work_dir, resume=True)
    monkeypatch.delenv("SEND_SIGNAL")


def load_toy_config(overrides=None):
    return load_run_config(toy.make_config(overrides)).to_dict()


@pytest.mark.parametrize(
    ("key", "default", "changed_value"),
    [
        ("model.threshold", 0.95, 0.9),
        ("default_hooks.saw.max_ratio", 30, None),
        ("data.views.weak.1.prob", 0.5, 0),
        ("data.unlabeled.shape", "long_tail", "uniform"),
        ("optim_wrapper.backbone_lr_scale", 1, 0.1),
        ("train_cfg.val_interval", 1, 2),
        ("env_cfg.fast", True, False),
    ],
)
def test_diff_configs_gives_an_absent_key_its_default(key, default, changed_value):
    implicit_config = load_toy_config()
    explicit_config = load_toy_config({key: default})
    assert diff_configs(implicit_config, explicit_config) == []
    assert diff_configs(explicit_config, implicit_config) == []
    differences = diff_configs(implicit_config, load_toy_config({key: changed_value}))
    assert [difference.split()[0] for difference in differences] == [key]


def test_resumed_run_keeps_its_default_after_the_default_changes(tmp_path, monkeypatch):
    sawtk.train(toy.make_config(), tmp_path / "uninterrupted")
    train_until_step(toy.make_config(), tmp_path / "resumed", 6, monkeypatch)
    monkeypatch.setattr(FixMatch.__init__, "__defaults__", (0.1, 5.0, 1, "live"))
    train_until_step(toy.make_config(), tmp_path / "resumed", 12, monkeypatch)
    sawtk.train(toy.make_config(), tmp_path / "resumed", resume=True)
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_resume_rejects_a_config_that_drops_an_explicit_value(tmp_path):
    sawtk.train(toy.make_config({"model.threshold": 0.5}), tmp_path)
    with pytest.raises(SawtkError, match=r"model.threshold \(was 0.5, is 0.95\)"):
        sawtk.train(toy.make_config(), tmp_path, resume=True)


def test_resume_rejects_a_changed_order_of_balancers(tmp_path):
    sawtk.train(toy.make_config({"model.balancers": TWO_BALANCERS}), tmp_path)
    with pytest.raises(SawtkError, match=r"order of model.balancers \(was \['shift', 'daso'\], is \['daso', 'shift'"):
        sawtk.train(toy.make_config({"model.balancers": dict(reversed(TWO_BALANCERS.items()))}), tmp_path, resume=True)
