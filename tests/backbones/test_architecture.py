import shutil

import pytest
import torch
import toy

import sawtk
from sawtk.backbones.architecture import remove_weight_sources
from sawtk.checkpoints.format import read_checkpoint
from sawtk.checkpoints.packing import unpack_classifier
from sawtk.errors import SawtkError


def create_run_config(name, overrides=None):
    backbone = dict(_delete_=True, type="TimmBackbone", name=name, pretrained=True)
    base_overrides = {"model.backbone": backbone, "train_cfg": dict(max_epochs=1, iters_per_epoch=2)}
    return toy.make_config(base_overrides | {"param_scheduler": dict(shape="constant", warmup=0)} | (overrides or {}))


@pytest.fixture
def checkpoint(tmp_path, repository):
    sawtk.train(create_run_config(f"local-dir:{repository}"), tmp_path / "run")
    return read_checkpoint(tmp_path / "run")


def test_architecture_config_has_no_repository_name(hub_requests):
    encoder = toy.build_encoder(
        type="TimmBackbone", name="hf-hub:lab/encoder", pretrained=True, options=dict(drop_rate=0.1)
    )
    options = dict(depth=1, patch_size=4, init_values=0.5, drop_rate=0.1)
    expected = dict(type="TimmBackbone", name="test_vit", options=options, pretrained=False, weights=None)
    assert remove_weight_sources(encoder.backbone_config) == expected


@pytest.mark.parametrize("overrides", [{}, {"model.frozen": True, "data.cached_views": dict(labeled=1)}])
def test_run_resumes_after_repository_is_deleted(tmp_path, repository, overrides):
    config, two_epoch_overrides = create_run_config(f"local-dir:{repository}", overrides), {"train_cfg.max_epochs": 2}
    sawtk.train(config, tmp_path / "uninterrupted", overrides=two_epoch_overrides)
    sawtk.train(config, tmp_path / "resumed")
    shutil.rmtree(repository)
    sawtk.train(config, tmp_path / "resumed", resume=True, overrides=two_epoch_overrides)
    actual, expected = (unpack_classifier(read_checkpoint(tmp_path / run)) for run in ("resumed", "uninterrupted"))
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), rtol=0, atol=0)


def test_weight_sources_in_checkpoint_are_ignored(checkpoint, hub_requests):
    backbone = checkpoint["classifier"]["backbone"]
    backbone |= dict(pretrained=True, weights="missing.pth", options=backbone["options"] | {"checkpoint_path": "a.pth"})
    assert unpack_classifier(checkpoint).weight.equal(checkpoint["classifier"]["state"]["weight"])
    assert hub_requests == []


def test_repository_name_in_checkpoint_is_rejected_without_download(checkpoint, hub_requests):
    checkpoint["classifier"]["backbone"]["name"] = "hf-hub:lab/encoder"
    with pytest.raises(SawtkError, match="expected the name of a timm architecture"):
        unpack_classifier(checkpoint)
    assert hub_requests == []
