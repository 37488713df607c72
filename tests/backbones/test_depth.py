import pytest
import timm
import torch
from torch import nn

from sawtk.backbones.depth import group_tensors_by_depth
from sawtk.backbones.quicknet import QuickNet


def list_first_names(backbone, coarse):
    return [next(iter(group)) for group in group_tensors_by_depth(backbone, coarse)]


def test_layer_without_a_weight_matrix_is_not_a_stage():
    assert list_first_names(QuickNet([8, 8]), coarse=True) == ["0.scale.running_mean", "2.widen.0.weight"]


@pytest.mark.parametrize(
    ("coarse", "expected_names"),
    [
        (True, ["0.weight", "2.0.weight", "3.0.weight"]),
        (False, ["0.weight", "2.0.weight", "2.1.weight", "3.0.weight", "3.1.weight"]),
    ],
)
def test_backbone_without_a_matcher_is_grouped_by_its_children(coarse, expected_names):
    stages = [nn.Sequential(nn.Conv2d(4, 4, 1), nn.Conv2d(4, 4, 1)) for _ in range(2)]
    assert list_first_names(nn.Sequential(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4), *stages), coarse) == expected_names


def test_wrapped_timm_model_keeps_its_groups():
    model = timm.create_model("test_resnet", num_classes=0)
    expected_names = [f"0.{name}" for name in list_first_names(model, coarse=True)]
    assert list_first_names(nn.Sequential(model, nn.Flatten()), coarse=True) == expected_names


def test_unmatched_embedding_belongs_to_the_stem():
    model = timm.create_model("test_vit", num_classes=0)
    model.extra_token = nn.Parameter(torch.zeros(1, 1, 64))
    assert "extra_token" in group_tensors_by_depth(model)[0]


def test_matcher_without_coarse_groups_falls_back_to_the_children():
    with torch.device("meta"):
        model = timm.create_model("rdnet_tiny", num_classes=0)
    assert list_first_names(model, coarse=True)[-1].startswith("dense_stages.")
