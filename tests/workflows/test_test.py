import json
import shutil

import pytest
import toy
from toy.commands import get_command_error

import sawtk
from sawtk.errors import SawtkError


@pytest.mark.parametrize(
    ("option", "expected_key"),
    [
        ("model.backbone.width=5", "model.backbone.width"),
        ("model.balancers.post_hoc.type=PostHocAdjustment", "model.balancers"),
    ],
)
def test_changed_model_option_is_named(cli, tmp_path, finished_run, option, expected_key):
    error = get_command_error(cli, "test", toy.write_config_file(tmp_path), finished_run, "--cfg-options", option)
    assert f"differs from the config in {expected_key}" in error


def test_changed_class_is_named(finished_run, monkeypatch):
    dataset = toy.Toy.read_raw_dataset(None)._replace(classes=("red", "green", "cyan", "yellow"))
    monkeypatch.setattr(toy.Toy, "read_raw_dataset", lambda _: dataset)
    with pytest.raises(SawtkError, match=r"has classes\[2\]='blue', but .* has classes\[2\]='cyan'"):
        sawtk.test(toy.make_config(), finished_run)


def test_changed_image_size_is_named(finished_run):
    resize = [dict(type="Resize", size=16)]
    with pytest.raises(SawtkError, match="has image_size=8, but the config has image_size=16"):
        sawtk.test(toy.make_config({"data.views": dict(weak=resize, strong=resize, plain=resize)}), finished_run)


@pytest.mark.parametrize("file_name", ["metrics.json", "latest.pth"])
def test_out_does_not_replace_a_file_of_the_run(cli, tmp_path, finished_run, file_name):
    path = shutil.copy(finished_run / file_name, tmp_path)
    error = get_command_error(cli, "test", toy.write_config_file(tmp_path), finished_run, "--out", path)
    assert "was not written by sawtk test" in error


def test_out_replaces_earlier_scores(cli, tmp_path, finished_run):
    path = tmp_path / "scores.json"
    path.write_text(json.dumps({"evaluated_on": "earlier"}))
    cli("test", toy.write_config_file(tmp_path), finished_run, "--out", path)
    assert json.loads(path.read_text())["evaluated_on"] == "test"
