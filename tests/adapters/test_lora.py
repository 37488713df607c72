import copy

import pytest
import timm
import torch
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from sawtk import SawtkError
from sawtk.adapters import LoRA

IMAGES = torch.randn(3, 3, 32, 32, generator=torch.Generator().manual_seed(0))


class TorchTransformer(nn.Module):
    def __init__(self, batch_first=True):
        super().__init__()
        self.token_dim = int(batch_first)
        self.stem = nn.Conv2d(3, 20, 16, 16)
        layers = (nn.TransformerEncoderLayer(20, 2, 28, dropout=0, batch_first=batch_first) for _ in range(2))
        self.blocks = nn.Sequential(*layers)

    def forward(self, images):
        return self.blocks(self.stem(images).flatten(2).movedim(2, self.token_dim)).mean(self.token_dim)


def build_timm_model(name, **options):
    return timm.create_model(name, num_classes=0, img_size=32, **options)


SMALL_OPTIONS = dict(embed_dim=24, depth=2, num_heads=2, patch_size=16)
BACKBONE_BUILDERS = {
    "vit": lambda: build_timm_model("test_vit", depth=2),
    "eva": lambda: build_timm_model("eva02_tiny_patch14_224", **SMALL_OPTIONS),
    "beit": lambda: build_timm_model("beit_base_patch16_224", **SMALL_OPTIONS),
    "torch": TorchTransformer,
    "torch_sequence_first": lambda: TorchTransformer(batch_first=False),
}


def randomize_updates(backbone):
    for name, parameter in backbone.named_parameters():
        if name.endswith(".up"):
            nn.init.normal_(parameter, std=0.3)


@pytest.fixture(params=BACKBONE_BUILDERS)
def backbone(request):
    torch.manual_seed(0)
    return BACKBONE_BUILDERS[request.param]()


def test_attach_keeps_the_features(backbone):
    expected = backbone(IMAGES)
    LoRA().attach(backbone)
    assert_close(backbone(IMAGES), expected)


def test_every_update_and_no_other_parameter_gets_a_gradient(backbone):
    LoRA().attach(backbone)
    randomize_updates(backbone)
    backbone(IMAGES)[:, 0].sum().backward()
    gradients = {name: parameter.grad for name, parameter in backbone.named_parameters()}
    trained_names = [name for name, gradient in gradients.items() if gradient is not None and gradient.any()]
    assert trained_names == [name for name in gradients if ".lora." in name]
    assert len(trained_names) == 2 * 4 * 2  # Blocks, linear layers per block, factors.


@pytest.mark.parametrize("training", [True, False])
@torch.no_grad()
def test_merged_weights_give_a_plain_backbone_the_adapted_features(backbone, training):
    plain_backbone = copy.deepcopy(backbone.train(training))
    adapter = LoRA(rank=2, alpha=3)
    adapter.attach(backbone)
    randomize_updates(backbone)
    expected = backbone(IMAGES)
    assert not torch.allclose(plain_backbone(IMAGES), expected, atol=1e-3)
    adapter.merge(backbone)
    plain_backbone.load_state_dict(backbone.state_dict())
    assert_close(plain_backbone(IMAGES), expected, atol=1e-4, rtol=0)
    assert list(map(type, backbone.modules())) == list(map(type, plain_backbone.modules()))


class ProductRecorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.shapes = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        output = op(*args, **(kwargs or {}))
        if op == torch.ops.aten.mm.default:
            self.shapes |= {output.shape, output.shape[::-1]}
        return output


def test_backward_pass_computes_no_full_size_weight_gradient(backbone):
    weight_shapes = {parameter.shape for parameter in backbone.parameters()}
    LoRA(rank=3).attach(backbone)
    loss = backbone(IMAGES).sum()
    with ProductRecorder() as recorder:
        loss.backward()
    assert recorder.shapes
    assert not recorder.shapes & weight_shapes


def test_backward_pass_stops_at_the_first_adapted_block(backbone):
    LoRA(last_blocks=1).attach(backbone)
    requires_grad = []
    for block in backbone.blocks:
        block.register_forward_hook(lambda _, inputs, output: requires_grad.append(output.requires_grad))
    backbone(IMAGES)
    assert requires_grad == [False, True]


def test_update_is_scaled_by_alpha_over_rank():
    backbone = TorchTransformer()
    layer = backbone.blocks[0].linear1
    expected = layer.weight.detach() + 6  # (alpha / rank) * rank products of 1.
    LoRA(rank=2, alpha=6).attach(backbone)
    for factor in layer.lora.parameters():
        nn.init.ones_(factor)
    assert_close(layer.weight, expected)


@pytest.mark.parametrize("key_width", [8, 6])
def test_masked_cross_attention_applies_the_updates(key_width):
    attention = nn.MultiheadAttention(8, 2, kdim=key_width, vdim=key_width)
    query, key = torch.randn(3, 1, 8), torch.randn(3, 1, key_width)
    mask = torch.eye(3, dtype=torch.bool)
    adapter = LoRA()
    adapter.attach(attention)
    randomize_updates(attention)
    expected = attention(query, key, key, attn_mask=mask)
    adapter.merge(attention)
    assert_close(attention(query, key, key, attn_mask=mask), expected)


@pytest.mark.parametrize("name", ["test_resnet", "test_convnext"])
def test_convolutional_backbone_is_rejected(name):
    with pytest.raises(SawtkError, match=r"has no attention modules.*LastStages"):
        LoRA().attach(timm.create_model(name, num_classes=0))


def test_last_blocks_above_the_depth_is_rejected():
    with pytest.raises(SawtkError, match="last_blocks is 3, expected at most 2"):
        LoRA(last_blocks=3).attach(TorchTransformer())


def test_tied_weight_is_rejected():
    backbone = TorchTransformer()
    backbone.blocks[1].linear1.weight = backbone.blocks[0].linear1.weight
    with pytest.raises(SawtkError, match=r"cannot update blocks\.0\.linear1\.weight"):
        LoRA().attach(backbone)
