import shlex

import pytest
import torch
import toy
from toy.commands import get_train_error

import sawtk
from sawtk.checkpoints.format import read_checkpoint


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["optim_wrapper.optimizer.betas=[0.9,1]"], "betas must be"),
        (["model.balancers.train.type=ABC"], "Rename it"),
        (["data.views.plain=[dict(type=Resize,size=16)]"], "are 8 px, expected 16 px"),
        (["data.cached_views.weak=2"], "needs a frozen backbone"),
        (["data.cached_views.weak=2", "model.frozen=True", "load_from=x"], "under its cached features"),
        (["data.cached_views.weak=2", "model.frozen=True", "model.type=ReMixMatch"], "ReMixMatch needs images"),
    ],
)
def test_train_rejects_incompatible_options(cli, tmp_path, options, expected):
    assert expected in get_train_error(cli, tmp_path, "--cfg-options", *options)


def test_train_rejects_load_from_with_mismatched_weights(cli, tmp_path):
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 1}), tmp_path / "initial")
    overrides = {"load_from": tmp_path / "initial", "model.backbone.width": 5}
    assert "do not fit the model" in get_train_error(cli, tmp_path, overrides=overrides)


def test_non_finite_loss_keeps_the_last_finite_checkpoint(cli, tmp_path, monkeypatch):
    def set_weights_to_nan(self, runner, **_):
        if runner.iter == 12:
            runner.model.labeled_weights.fill_(torch.nan)

    monkeypatch.setattr(toy.SignalHook, "after_train_iter", set_weights_to_nan)
    assert "not finite by step 15" in get_train_error(cli, tmp_path)
    assert read_checkpoint(tmp_path / "run")["loop"]["steps"] == 10


def test_resume_without_a_checkpoint_logs_that_it_starts_a_new_run(cli, tmp_path):
    config_path = toy.write_config_file(tmp_path, {"log_level": "INFO"})
    status, stdout, _ = cli("train", config_path, "--work-dir", tmp_path / "run", "--resume")
    assert status == 0
    assert "nothing to resume" in stdout


def test_interrupted_train_prints_a_command_that_resumes_it(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("SEND_SIGNAL", "after_train_iter 6 TERM 0")
    work_dir = tmp_path / "name with spaces"
    options = ["--cfg-options", "model.ema=dict(buffers=copy)", "model.threshold=0.5"]
    status, _, stderr = cli("train", toy.write_config_file(tmp_path), "--work-dir", work_dir, *options)
    assert status == 143
    assert read_checkpoint(work_dir)["loop"]["steps"] == 7

    _, *resume_arguments = shlex.split(stderr.split("Resume with: ")[1])
    assert cli(*resume_arguments)[0] == 0
    assert read_checkpoint(work_dir)["loop"]["steps"] == 20
