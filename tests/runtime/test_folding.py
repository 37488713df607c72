import logging

import pytest
import torch
import toy
from torch import nn

from sawtk.config.schema import EnvOptions
from sawtk.runtime.device import select_device_config
from sawtk.runtime.preparation import prepare_for_inference

IMAGES = torch.randint(256, (32, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))
BACKBONES = {"resnet": dict(type="TimmBackbone", name="resnet10t"), "quicknet": dict(type="QuickNet", widths=[64])}


class SharedConvolution(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 3, 3)
        self.norm1 = nn.BatchNorm2d(3)
        self.norm2 = nn.BatchNorm2d(3)

    def forward(self, inputs):
        return self.norm2(self.conv(self.norm1(self.conv(inputs)))).mean((2, 3))


class UntraceableBackbone(SharedConvolution):
    def forward(self, inputs):
        return super().forward(inputs if inputs.sum() > 0 else -inputs)


def count_batch_norms(model):
    return sum(type(module) is nn.BatchNorm2d for module in model.modules())


@torch.no_grad()
def update_running_stats(encoder):
    for _ in range(5):
        encoder(IMAGES)
    return encoder.eval()


def build_custom_encoder(backbone):
    encoder = toy.build_encoder(type="QuickNet")
    encoder.backbone = backbone
    return update_running_stats(encoder)


def prepare_on_cpu(encoder, precision="float32"):
    return prepare_for_inference(encoder, select_device_config(EnvOptions("cpu", precision)))


@pytest.fixture(scope="module")
def encoders():
    return {name: update_running_stats(toy.build_encoder(**backbone)) for name, backbone in BACKBONES.items()}


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.05)])
@pytest.mark.parametrize("name", BACKBONES)
def test_prepare_for_inference_preserves_the_features(encoders, name, precision, tolerance):
    expected = encoders[name](IMAGES)
    assert (prepare_on_cpu(encoders[name], precision)(IMAGES) - expected).norm() < tolerance * expected.norm()


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize(("name", "expected_count"), [("resnet", 0), ("quicknet", 2)])
def test_prepare_for_inference_folds_batch_norms_that_follow_a_convolution(encoders, name, expected_count, precision):
    assert count_batch_norms(prepare_on_cpu(encoders[name], precision)) == expected_count
    assert count_batch_norms(encoders[name]) > expected_count


@pytest.mark.parametrize("name", BACKBONES)
def test_prepare_for_inference_does_not_modify_its_argument(name):
    encoder = update_running_stats(toy.build_encoder(**BACKBONES[name]))
    expected = encoder(IMAGES)
    prepare_on_cpu(encoder, "bfloat16")
    assert encoder(IMAGES).equal(expected)


@pytest.mark.parametrize("backbone_class", [SharedConvolution, UntraceableBackbone])
def test_unfoldable_backbone_is_unchanged(backbone_class):
    encoder = build_custom_encoder(backbone_class())
    prepared_encoder = prepare_on_cpu(encoder)
    assert count_batch_norms(prepared_encoder) == 2
    torch.testing.assert_close(prepared_encoder(IMAGES), encoder(IMAGES))


@pytest.mark.parametrize(
    ("backbone_class", "expected_reason"),
    [(SharedConvolution, "changes the features"), (UntraceableBackbone, "cannot be traced")],
)
def test_unfoldable_backbone_logs_the_reason(caplog, backbone_class, expected_reason):
    with caplog.at_level(logging.INFO, "sawtk.runtime.folding"):
        prepare_on_cpu(build_custom_encoder(backbone_class()))
    assert expected_reason in caplog.text


@torch.no_grad()
def test_ensemble_member_is_folded_and_keeps_its_pooled_stages():
    encoder = update_running_stats(toy.build_encoder(type="Ensemble", members=[dict(backbone=BACKBONES["resnet"])]))
    prepared_encoder = prepare_on_cpu(encoder)
    assert count_batch_norms(prepared_encoder) == 0
    torch.testing.assert_close(prepared_encoder(IMAGES), encoder(IMAGES), rtol=0, atol=1e-4)
