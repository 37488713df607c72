import argparse
import collections
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import toy
from mmengine.config import Config, ConfigDict
from mmengine.logging import HistoryBuffer

from sawtk.errors import SawtkError


def create_state_dict(name="test_resnet", **options):
    return timm.create_model(name, **options).state_dict()


def add_prefix(prefix, state_dict):
    return {prefix + key: tensor for key, tensor in state_dict.items()}


def assert_loaded(encoder, expected):
    actual = encoder.backbone.state_dict()
    torch.testing.assert_close(actual, {key: expected[key] for key in actual}, rtol=0, atol=0)


@pytest.mark.parametrize("wrapper", [None, "state_dict", "model_state_dict", "net"])
@pytest.mark.parametrize("prefix", ["", "backbone.", "module._orig_mod.", "model.encoder."])
def test_wrapped_and_prefixed_state_dict_is_loaded(load_encoder, state_dict, wrapper, prefix):
    contents = add_prefix(prefix, state_dict)
    contents = {wrapper: contents, "optimizer": {"state": {0: {"step": torch.ones(1)}}}} if wrapper else contents
    assert_loaded(load_encoder(contents), state_dict)


@pytest.mark.parametrize("legacy_format", [False, True])
def test_framework_metadata_is_ignored(tmp_path, state_dict, legacy_format):
    contents = {
        "state_dict": add_prefix("backbone.", state_dict) | {"head.fc.weight": torch.ones(3, 96)},
        "message_hub": {"log_scalars": {"loss": HistoryBuffer([0.5], [1])}},
        "hyper_parameters": ConfigDict(root=Path("data"), args=argparse.Namespace(lr=np.float64(0.1))),
        "callbacks": {Config: collections.defaultdict(list, best=collections.deque([{1, 2}]))},
    }
    torch.save(contents, tmp_path / "last.ckpt", _use_new_zipfile_serialization=not legacy_format)
    assert_loaded(
        toy.build_encoder(type="TimmBackbone", name="test_resnet", weights=str(tmp_path / "last.ckpt")), state_dict
    )


def test_ema_state_dict_has_precedence(load_encoder, state_dict):
    contents = {"state_dict": create_state_dict(), "state_dict_ema": state_dict}
    assert_loaded(load_encoder(contents), state_dict)


def test_two_different_backbones_are_rejected(load_encoder, state_dict):
    with pytest.raises(SawtkError, match=r"'student\.' and 'teacher\.'.*weights_prefix"):
        load_encoder({"student": create_state_dict(), "teacher": state_dict})


@pytest.mark.parametrize("prefix", ["module.encoder_q", "state_dict.encoder_q."])
def test_weights_prefix_selects_backbone(load_encoder, state_dict, prefix):
    contents = add_prefix("module.encoder_k.", create_state_dict()) | add_prefix("module.encoder_q.", state_dict)
    assert_loaded(load_encoder({"state_dict": contents}, weights_prefix=prefix), state_dict)


def test_weights_of_unrelated_architecture_are_rejected(load_encoder):
    with pytest.raises(SawtkError, match="do not match resnet10t"):
        load_encoder(create_state_dict("wrn_28_1"), "resnet10t")


@pytest.mark.parametrize(
    ("name", "file_options", "message"),
    [
        ("test_resnet", dict(layers=(1, 2, 1, 1)), "unexpected, such as layer2.1.conv1.weight"),
        ("test_vit", dict(init_values=0.1), "unexpected, such as blocks.0.ls1.gamma"),
        ("test_vit", dict(depth=2), "missing, such as blocks.2."),
        ("test_resnet", dict(channels=(8, 8, 8, 8)), r"has shape \[8, .*expected \[32, "),
    ],
)
def test_mismatch_error_is_short_and_names_first_key(load_encoder, tmp_path, name, file_options, message):
    size_options = dict(img_size=32) if name == "test_vit" else {}
    contents = add_prefix("model.", create_state_dict(name, **file_options, **size_options))
    with pytest.raises(SawtkError, match=message) as error:
        load_encoder(contents, name)
    assert len(str(error.value)) < 250 + len(str(tmp_path))


def test_missing_buffer_is_rejected(load_encoder, state_dict):
    with pytest.raises(SawtkError, match=r"missing, such as bn1\.running_var"):
        load_encoder({key: tensor for key, tensor in state_dict.items() if key != "bn1.running_var"})


def test_batch_counters_are_optional(load_encoder, state_dict):
    contents = {key: tensor for key, tensor in state_dict.items() if "num_batches_tracked" not in key}
    assert_loaded(load_encoder(contents), state_dict)


def test_replaced_head_is_discarded(load_encoder, state_dict):
    head = {"fc.0.weight": torch.ones(2, 2), "projection_head.bias": torch.ones(2)}
    assert_loaded(load_encoder(state_dict | head), state_dict)


def test_unexpected_keys_are_discarded_without_strict(load_encoder):
    deeper_state_dict = create_state_dict(layers=(1, 2, 1, 1))
    assert_loaded(load_encoder(deeper_state_dict, strict=False), deeper_state_dict)


def test_position_embedding_is_resampled(load_encoder):
    contents = create_state_dict("test_vit")
    expected = timm.layers.resample_abs_pos_embed(contents["pos_embed"], [2, 2])
    assert_loaded(load_encoder(add_prefix("model.", contents), "test_vit"), contents | {"pos_embed": expected})


def test_keys_of_original_library_are_converted(load_encoder):
    name, options = "deit3_small_patch16_224", dict(depth=1, img_size=32)
    expected = create_state_dict(name, **options, init_values=0.3)
    original_state_dict = {
        key.replace("ls1.gamma", "gamma_1").replace("ls2.gamma", "gamma_2"): tensor for key, tensor in expected.items()
    }
    assert_loaded(load_encoder({"model": original_state_dict}, name, options=options), expected)


def test_tag_published_as_npz_loads_torch_file(load_encoder):
    name, options = "vit_tiny_patch16_224.augreg_in21k_ft_in1k", dict(depth=1, img_size=32)
    expected = create_state_dict(name, **options)
    assert_loaded(load_encoder(expected, name, options=options), expected)
