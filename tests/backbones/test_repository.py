import pytest
import timm
import toy

from sawtk.errors import SawtkError
from sawtk.workflows.fit.backbones import build_backbone_configs


@pytest.fixture
def local_encoder(repository):
    return toy.build_encoder(type="TimmBackbone", name=f"local-dir:{repository}", pretrained=True)


def test_local_directory_provides_architecture_and_weights(repository, local_encoder):
    expected = timm.models.load_state_dict(str(repository / "model.safetensors"))["blocks.0.attn.qkv.weight"]
    assert local_encoder.backbone.blocks[-1].attn.qkv.weight.equal(expected)


def test_local_directory_provides_normalization(local_encoder):
    assert local_encoder.mean.tolist() == pytest.approx([51] * 3)


def test_hub_name_selects_revision(hub_requests):
    toy.build_encoder(type="TimmBackbone", name="hf-hub:lab/encoder@v2", pretrained=True)
    assert hub_requests == [("lab/encoder", "config.json", "v2"), ("lab/encoder", "model.safetensors", "v2")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"architectures": ["ViTModel"]}', "not in timm's format"),
        ("[", "not in timm's format"),
        ('{"architecture": "hf-hub:lab/other"}', "which timm lacks"),
    ],
)
def test_invalid_config_is_rejected(repository, text, message):
    (repository / "config.json").write_text(text)
    with pytest.raises(SawtkError, match=message):
        toy.build_encoder(type="TimmBackbone", name=f"local-dir:{repository}", pretrained=True)


@pytest.mark.parametrize("name", ["local-dir:encoder", "encoder"])
def test_fit_stores_absolute_directory(repository, monkeypatch, name):
    monkeypatch.chdir(repository.parent)
    expected = dict(type="TimmBackbone", name=f"local-dir:{repository}", weights=str(repository / "model.safetensors"))
    assert build_backbone_configs(name, None) == [expected]
