import pytest
import torch
import toy

from sawtk import SawtkError
from sawtk.adapters import LastStages


def build_adapted_encoder(name, **options):
    encoder = toy.build_encoder(type="TimmBackbone", name=name)
    encoder.attach_adapter(LastStages(**options))
    return encoder


@pytest.mark.parametrize(
    ("name", "expected_prefixes"),
    [
        ("test_resnet", ("layer3.", "layer4.")),
        ("test_convnext", ("stages.2.", "stages.3.", "head.")),
        ("test_vit", ("blocks.4.", "blocks.5.", "norm.")),
        ("wrn_28_1", tuple(f"blocks.{index}." for index in range(4, 13))),
    ],
)
def test_only_the_last_two_stages_are_trainable(name, expected_prefixes):
    parameters = dict(build_adapted_encoder(name).backbone.named_parameters())
    trainable_keys = [key for key, parameter in parameters.items() if parameter.requires_grad]
    assert trainable_keys == [key for key in parameters if key.startswith(expected_prefixes)]


@pytest.mark.parametrize(("update_statistics", "expected_stages"), [(True, {"layer4"}), (False, set())])
def test_statistics_change_only_in_the_trained_part(update_statistics, expected_stages):
    encoder = build_adapted_encoder("test_resnet", count=1, update_statistics=update_statistics)
    initial_buffers = {key: buffer.clone() for key, buffer in encoder.backbone.named_buffers()}
    encoder.eval().train()(255 * torch.rand(4, 32, 32, 3))
    changed_keys = [key for key, buffer in encoder.backbone.named_buffers() if not buffer.equal(initial_buffers[key])]
    assert {key.split(".")[0] for key in changed_keys} == expected_stages


def test_count_above_the_number_of_stages_is_rejected():
    with pytest.raises(SawtkError, match="count is 6, expected at most 5"):
        build_adapted_encoder("test_resnet", count=6)
