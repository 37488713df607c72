"""Interrupted, moved and extended runs."""

import shutil
import signal
import sys

import pytest
import torch
import toy

import sawtk
from sawtk.balancers.adsh import Adsh
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.record import read_record
from sawtk.errors import Interrupted
from sawtk.registry import BALANCERS

OVERRIDES_BY_CASE = {
    **toy.ALL_METHOD_OVERRIDES,
    **{name: {"optim_wrapper.optimizer": dict(type=name, lr=0.05)} for name in ("SGD", "Muon")},
    "table": {"default_hooks.saw.count": "table"},
}
# In the middle of an epoch, during the end of an epoch, and before and after the last stage boundaries.
SIGNAL_SPECS = [
    "after_train_iter 2 TERM 0",
    "after_train_epoch 10 INT 0",
    *(f"after_train_iter {step} TERM 0" for step in (12, 15, 16, 17, 18)),
]


@pytest.mark.parametrize("case", OVERRIDES_BY_CASE)
def test_resumed_run_is_bit_identical(tmp_path, case):
    config = toy.make_config(OVERRIDES_BY_CASE[case])
    sawtk.train(config, tmp_path / "uninterrupted")
    for signal_spec in SIGNAL_SPECS:
        toy.train_until_signal(config, tmp_path / "interrupted", signal_spec, resume=True)
    (tmp_path / "interrupted").rename(tmp_path / "moved")
    sawtk.train(config, tmp_path / "moved", resume=True)
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "moved")
    assert torch.serialization.get_unsafe_globals_in_checkpoint(tmp_path / "moved/latest.pth") == []


@pytest.mark.parametrize(("balancer", "boundary_step"), [("CReST", 7), ("LabelShift", 5)])
def test_run_resumed_after_a_signal_in_before_stage_is_bit_identical(tmp_path, monkeypatch, balancer, boundary_step):
    config = toy.make_config(toy.get_balancer_overrides(balancer))
    sawtk.train(config, tmp_path / "uninterrupted")
    balancer_class = BALANCERS.get(balancer)
    before_stage = balancer_class.before_stage

    def send_signal_before_stage(self, context):
        signal.raise_signal(signal.SIGTERM)
        before_stage(self, context)
        pytest.fail("The pass in before_stage was not interrupted.")

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(balancer_class, "before_stage", send_signal_before_stage)
        sawtk.train(config, tmp_path / "resumed")
    assert read_checkpoint(tmp_path / "resumed")["loop"]["steps"] == boundary_step
    sawtk.train(config, tmp_path / "resumed", resume=True)
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_interrupted_after_epoch_takes_effect_once(tmp_path, monkeypatch):
    monkeypatch.setattr(Adsh, "after_epoch", lambda self, context: self.thresholds.div_(2))
    config = toy.make_config(toy.get_balancer_overrides("Adsh"))
    toy.train_until_signal(config, tmp_path, "after_train_epoch 10 TERM 0")
    sawtk.train(config, tmp_path, resume=True)
    assert toy.read_run_state(tmp_path)[0]["balancers.method.thresholds"].tolist() == pytest.approx([0.95 / 2**4] * 4)


def test_seed_determines_the_loss(tmp_path):
    losses = [
        sawtk.train(toy.make_config({"randomness.seed": seed}), tmp_path / str(index))["loss"]
        for index, seed in enumerate((1, 1, 2))
    ]
    assert losses[0] == losses[1] != losses[2]


@pytest.mark.parametrize("method", ["FixMatch", "CRT"])
def test_extended_run_continues_its_last_stage_and_history(tmp_path, method):
    config = toy.make_config(toy.ALL_METHOD_OVERRIDES[method])
    original_record = sawtk.train(config, tmp_path)
    extended_record = sawtk.train(config, tmp_path, resume=True, overrides={"train_cfg.max_epochs": 6})
    assert extended_record["steps"] == 30
    assert extended_record["stage"] == original_record["stage"]
    expected_losses = [record["loss"] for record in original_record["history"]]
    assert [record["loss"] for record in extended_record["history"][:4]] == expected_losses


def test_extended_run_logs_the_schedule_change(tmp_path, capfd):
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 1}), tmp_path)
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 2, "log_level": "INFO"}), tmp_path, resume=True)
    assert "schedules follow the new length" in capfd.readouterr().out


def test_resuming_a_copy_with_its_resolved_config_rebuilds_a_deleted_record(tmp_path):
    record = sawtk.train(toy.make_config(), tmp_path / "original")
    work_dir = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    (work_dir / "metrics.json").unlink()
    sawtk.train(work_dir / "resolved_config.py", work_dir, resume=True)
    assert read_record(work_dir)["headline"] == record["headline"]


def test_checkpoint_resumes_in_a_new_work_dir(tmp_path):
    sawtk.train(toy.make_config(), tmp_path / "uninterrupted")
    toy.train_until_signal(toy.make_config(), tmp_path / "interrupted", "after_train_iter 6 TERM 0")
    sawtk.train(toy.make_config(), tmp_path / "resumed", resume=tmp_path / "interrupted/latest.pth")
    toy.assert_same_run(tmp_path / "uninterrupted", tmp_path / "resumed")


def test_run_recovers_from_sigkill_and_a_full_disk(tmp_path):
    result = toy.run_subprocess(sys.executable, toy.ROOT / "tools/fault_injection.py", "--kills", 6, "--dir", tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "6 kills" in result.stdout
