import argparse

import pytest
import torch
from toy.commands import get_train_error

from sawtk.checkpoints.format import read_checkpoint


def test_missing_checkpoint_is_rejected(cli, tmp_path):
    assert "no checkpoint at" in get_train_error(cli, tmp_path, "--resume", tmp_path / "missing.pth")


@pytest.mark.parametrize("corruption", ["truncated", "empty", "reversed_tensor"])
def test_corrupt_checkpoint_is_rejected(cli, tmp_path, finished_run, corruption):
    content = (finished_run / "latest.pth").read_bytes()
    weight_bytes = read_checkpoint(finished_run)["classifier"]["state"]["weight"].numpy().tobytes()
    corrupt_contents = {
        "truncated": content[: len(content) // 2],
        "empty": b"",
        "reversed_tensor": content.replace(weight_bytes, weight_bytes[::-1]),
    }
    (tmp_path / "corrupt.pth").write_bytes(corrupt_contents[corruption])
    assert "truncated, damaged" in get_train_error(cli, tmp_path, "--resume", tmp_path / "corrupt.pth")


@pytest.mark.parametrize(
    ("checkpoint", "expected"),
    [
        ({"state_dict": {}}, "not a sawtk checkpoint"),
        ({"format": "sawtk", "code": argparse.Namespace()}, "not a sawtk checkpoint"),
        ({"format": "sawtk", "format_version": 99}, "later release"),
    ],
    ids=["unknown_format", "pickled_object", "newer_format_version"],
)
def test_unsupported_checkpoint_is_rejected(cli, tmp_path, checkpoint, expected):
    torch.save(checkpoint, tmp_path / "unsupported.pth")
    assert expected in get_train_error(cli, tmp_path, "--resume", tmp_path / "unsupported.pth")
