import pytest
import timm
import torch
from torch import nn

from sawtk.backbones import is_transformer
from sawtk.backbones.attention import find_transformer_blocks


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("test_vit", True),
        ("test_maxvit", True),
        ("eva02_tiny_patch14_224", True),
        ("test_convnext", False),
        ("test_efficientnet", False),
        ("resnest14d", False),  # Split attention is a gate.
        ("resnet50_clip", False),  # Attention pooling.
        ("repvit_m0_9", False),
    ],
)
def test_is_transformer_follows_the_modules(name, expected):
    with torch.device("meta"):
        assert is_transformer(timm.create_model(name)) == expected


def test_blocks_exclude_the_attention_pooling():
    model = timm.create_model("test_vit3", num_classes=0)
    assert find_transformer_blocks(model) == list(model.blocks)


def test_block_with_two_attention_modules_includes_its_mlp():
    blocks = [nn.TransformerDecoderLayer(8, 2, 8) for _ in range(2)]
    assert find_transformer_blocks(nn.Sequential(nn.Linear(3, 8), *blocks)) == blocks
