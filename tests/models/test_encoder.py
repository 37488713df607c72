import pytest
import torch
import toy
from torch.testing import assert_close

from sawtk.models import EMA, EMAOptions, Encoder, EncoderFlags, Network


def build_encoder(**options):
    return Encoder(dict(type="toy_net"), 8, mean=(0.2, 0.4, 0.6), std=(0.1, 0.2, 0.5), **options)


def compute_feature_norms(encoder):
    return encoder(torch.from_numpy(toy.make_images([0, 1]))).norm(dim=1).tolist()


def test_backbone_receives_normalized_channels():
    encoder = build_encoder()
    encoder.backbone = torch.nn.Flatten()
    pixel = torch.tensor([[[[255, 0, 51]]]], dtype=torch.uint8)
    assert_close(encoder(pixel), torch.tensor([[8, -2, -0.8]]))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        (dict(frozen=True), False),
        (dict(flags=EncoderFlags(always_eval=True)), False),
        (dict(flags=EncoderFlags(requires_grad=False)), True),
    ],
)
def test_train_mode_depends_only_on_always_eval(options, expected):
    assert {module.training for module in build_encoder(**options).train().modules()} == {expected}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, True),
        (dict(frozen=True), False),
        (dict(flags=EncoderFlags(always_eval=True)), True),
        (dict(flags=EncoderFlags(requires_grad=False)), False),
    ],
)
def test_parameter_gradients_depend_only_on_requires_grad(options, expected):
    assert {parameter.requires_grad for parameter in build_encoder(**options).parameters()} == {expected}


@pytest.mark.parametrize("options", [dict(frozen=True), dict(flags=EncoderFlags(normalize_features=True))])
def test_normalize_features_gives_unit_norm(options):
    assert compute_feature_norms(build_encoder(**options)) == pytest.approx([1, 1])


def test_normalize_features_can_be_enabled_after_construction():
    encoder = build_encoder()
    encoder.normalize_features = True
    assert compute_feature_norms(encoder) == pytest.approx([1, 1])


def test_trainable_encoder_cannot_be_shared_with_the_ema():
    with pytest.raises(ValueError, match="shared_with_ema needs requires_grad=False"):
        EncoderFlags(shared_with_ema=True)


@pytest.mark.parametrize("shared_with_ema", [False, True])
def test_ema_copies_the_encoder_unless_shared_with_ema(shared_with_ema):
    encoder = build_encoder(flags=EncoderFlags(requires_grad=False, always_eval=True, shared_with_ema=shared_with_ema))
    assert (EMA(Network(encoder, 2), EMAOptions()).network.encoder is encoder) == shared_with_ema
