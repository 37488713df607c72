"""A run stores its config with the defaults filled in, and can be repeated or extended from that file."""

import pytest
import toy

import sawtk
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.record import read_record
from sawtk.config.io import read_config


@pytest.mark.parametrize(
    "read_stored_config",
    [
        lambda work_dir: read_record(work_dir)["config"],
        lambda work_dir: read_checkpoint(work_dir)["config"],
        lambda work_dir: read_config(work_dir / "resolved_config.py"),
    ],
    ids=["record", "checkpoint", "resolved_config"],
)
def test_stored_config_contains_the_defaults(finished_run, read_stored_config):
    config = read_stored_config(finished_run)
    assert config["model"]["threshold"] == 0.95
    assert config["model"]["ema"] == dict(decay=0.999, warmup=True, buffers="average")
    assert config["model"]["backbone"]["width"] == 8
    assert config["data"]["views"]["weak"][1]["prob"] == 0.5
    assert config["default_hooks"]["saw"]["weighting"] == dict(type="effective_number", beta="auto")


def test_resolved_config_reproduces_a_run_with_several_balancers(tmp_path):
    balancers = {"shift": dict(type="LabelShift"), "daso": dict(type="DASO")}
    sawtk.train(toy.make_config({"model.balancers": balancers}), tmp_path / "original")
    sawtk.train(tmp_path / "original/resolved_config.py", tmp_path / "repeated")
    assert list(read_config(tmp_path / "original/resolved_config.py")["model"]["balancers"]) == ["shift", "daso"]
    toy.assert_same_run(tmp_path / "original", tmp_path / "repeated")


def test_child_of_a_resolved_config_can_add_a_balancer(finished_run):
    child_path = finished_run / "child.py"
    child_path.write_text('_base_ = "resolved_config.py"\nmodel = dict(balancers=dict(abc=dict(type="ABC")))\n')
    assert read_config(child_path)["model"]["balancers"] == {"abc": {"type": "ABC"}}
