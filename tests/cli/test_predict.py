import sys

import torch
import toy
from toy.commands import get_command_error

import sawtk
from sawtk.checkpoints.format import read_checkpoint


def test_predict_does_not_import_the_module_that_a_checkpoint_names(cli, tmp_path):
    sawtk.train(toy.make_config({"train_cfg.max_epochs": 1}), tmp_path)
    checkpoint = read_checkpoint(tmp_path)
    checkpoint["classifier"] |= {"backbone": {"type": "this.s"}, "module": "this"}
    torch.save(checkpoint, tmp_path / "untrusted.pth")
    assert "--custom-imports" in get_command_error(cli, "predict", tmp_path / "untrusted.pth", tmp_path)
    assert "this" not in sys.modules
