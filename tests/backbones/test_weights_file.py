import sys
from pathlib import Path

import pytest
import timm
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from sawtk.backbones.weights_file import read_weights_file
from sawtk.errors import SawtkError


def test_pickled_function_is_not_called(load_encoder, tmp_path, state_dict):
    class Callback:
        def __reduce__(self):
            return Path.touch, (tmp_path / "called",)

    load_encoder({"state_dict": state_dict, "callback": Callback()})
    assert not (tmp_path / "called").exists()


def test_module_of_pickled_class_is_not_imported(tmp_path, monkeypatch, state_dict):
    (tmp_path / "project_options.py").write_text("class Options: pass")
    monkeypatch.syspath_prepend(tmp_path)
    torch.save({"model": state_dict, "options": __import__("project_options").Options()}, tmp_path / "last.ckpt")
    del sys.modules["project_options"]
    read_weights_file(tmp_path / "last.ckpt")
    assert "project_options" not in sys.modules


def test_pickled_model_is_rejected(load_encoder):
    with pytest.raises(SawtkError, match="has no state dict"):
        load_encoder(timm.create_model("test_resnet"))


@settings(max_examples=30)
@given(contents=st.binary(max_size=40), suffix=st.sampled_from([".pth", ".safetensors"]))
@pytest.mark.filterwarnings("ignore")
def test_arbitrary_bytes_are_rejected(tmp_path_factory, contents, suffix):
    path = tmp_path_factory.getbasetemp() / f"arbitrary{suffix}"
    path.write_bytes(contents)
    with pytest.raises(SawtkError, match="weights file"):
        read_weights_file(path)
