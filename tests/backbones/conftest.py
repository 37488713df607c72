import json

import pytest
import timm
import torch
import toy
from safetensors.torch import save_file

MODEL_ARGS = dict(depth=1, patch_size=4, init_values=0.5, img_size=8, num_classes=5)


@pytest.fixture(scope="session")
def state_dict():
    return timm.create_model("test_resnet").state_dict()


@pytest.fixture
def load_encoder(tmp_path):
    """A function that saves `contents` as a weights file, and builds an encoder from it."""

    def load_encoder(contents, name="test_resnet", **options):
        torch.save(contents, tmp_path / "weights.pth")
        return toy.build_encoder(type="TimmBackbone", name=name, weights=str(tmp_path / "weights.pth"), **options)

    return load_encoder


@pytest.fixture
def repository(tmp_path):
    directory = tmp_path / "encoder"
    directory.mkdir()
    save_file(timm.create_model("test_vit", **MODEL_ARGS).state_dict(), directory / "model.safetensors")
    config = dict(architecture="test_vit", model_args=MODEL_ARGS, pretrained_cfg=dict(mean=[0.2] * 3, std=[0.4] * 3))
    (directory / "config.json").write_text(json.dumps(config))
    return directory


@pytest.fixture
def hub_requests(repository, monkeypatch):
    """Serve `repository` as the hub, and return the list of requests."""
    requests = []

    def download_file(repository_id, file_name, revision):
        requests.append((repository_id, file_name, revision))
        return repository / file_name

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    return requests
