import json

import pytest
import timm
import torch
import toy
from mmengine.config import Config
from mmengine.hooks import Hook
from safetensors.torch import save_file

from sawtk.errors import SawtkError

IMAGENET_MEAN = [0.485, 0.456, 0.406]

MMENGINE_CONFIG = Config(
    dict(data_preprocessor=dict(mean=[25.5, 51, 76.5], std=[51.0] * 3), unrelated=dict(std=[9] * 3))
)

NORMALIZATION = dict(mean=[0.1, 0.2, 0.3], std=[0.2] * 3)


@pytest.mark.parametrize(
    ("options", "feature_count"),
    [
        (dict(name="wrn_28_1"), 64),
        (dict(name="resnet18", small_stem=True), 512),
        (dict(name="wide_resnet50_2"), 2048),
        (dict(name="vit_tiny_patch16_224"), 192),
    ],
)
def test_timm_backbone_returns_features(options, feature_count):
    encoder = toy.build_encoder(type="TimmBackbone", **options)
    assert encoder(torch.zeros(2, 32, 32, 3, dtype=torch.uint8)).shape == (2, feature_count)


def test_pretrained_weights_are_unchanged_before_first_step(tmp_path):
    weights = {key: value + 1 for key, value in timm.create_model("resnet10t").state_dict().items()}
    torch.save(weights, tmp_path / "weights.pth")
    backbone = dict(_delete_=True, type="TimmBackbone", name="resnet10t", weights=tmp_path / "weights.pth")
    runner = toy.build_runner(tmp_path, {"model.backbone": backbone})

    class StopHook(Hook):
        def before_train_iter(self, runner, **_):
            raise StopIteration

    runner.register_hook(StopHook())
    with pytest.raises(StopIteration):
        runner.train()
    for network in (runner.model.network, runner.model.ema.network):
        actual = network.encoder.backbone.state_dict()
        assert all(torch.equal(actual[key], weights[key]) for key in weights if not key.startswith("fc."))


def test_unknown_name_error_suggests_closest_model():
    with pytest.raises(SawtkError, match="Did you mean 'resnet18'"):
        toy.build_encoder(type="TimmBackbone", name="resent18")


@pytest.mark.parametrize(
    "metadata",
    [
        NORMALIZATION,
        dict(mean=torch.tensor([25.5, 51, 76.5]).view(1, 3, 1, 1), std=torch.tensor([51.0])),
        dict(pretrained_cfg=NORMALIZATION),
        dict(meta=dict(cfg=MMENGINE_CONFIG.pretty_text)),
    ],
)
def test_weights_file_provides_normalization(load_encoder, state_dict, metadata):
    encoder = load_encoder({"state_dict": state_dict, **metadata})
    assert encoder.mean.tolist() == pytest.approx([25.5, 51, 76.5])
    assert encoder.std.tolist() == pytest.approx([51] * 3)


def test_safetensors_metadata_provides_normalization(tmp_path, state_dict):
    path = tmp_path / "model.safetensors"
    save_file(state_dict, path, {key: json.dumps(value) for key, value in NORMALIZATION.items()})
    encoder = toy.build_encoder(type="TimmBackbone", name="test_resnet", weights=str(path))
    assert encoder.mean.tolist() == pytest.approx([25.5, 51, 76.5])


def test_scalar_mean_is_not_normalization(load_encoder):
    encoder = load_encoder({"model": timm.create_model("wrn_28_1").state_dict(), "mean": 0.9, "std": 0.1}, "wrn_28_1")
    assert (encoder.mean / 255).tolist() == pytest.approx(IMAGENET_MEAN)


def test_mean_option_overrides_file(load_encoder, state_dict):
    encoder = load_encoder(state_dict | NORMALIZATION, mean=[0.4])
    assert encoder.mean.tolist() == pytest.approx([102] * 3)
    assert encoder.std.tolist() == pytest.approx([51] * 3)


@pytest.mark.parametrize("std", [[0.2, 0.2], [0, 1, 1], ["a"], [float("nan")]])
def test_invalid_std_is_rejected(std):
    with pytest.raises(SawtkError, match="expected one or three positive numbers"):
        toy.build_encoder(type="TimmBackbone", name="test_resnet", std=std)
