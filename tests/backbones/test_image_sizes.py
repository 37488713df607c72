import pytest
import timm
import torch
import toy

import sawtk
from sawtk.backbones.image_sizes import check_image_size, round_image_size
from sawtk.checkpoints.format import read_checkpoint
from sawtk.errors import SawtkError
from sawtk.models import Encoder


def create_backbone_config(name, **options):
    return dict(type="TimmBackbone", name=name, options=options)


PATCH_7 = create_backbone_config("test_vit", depth=1, patch_size=7, dynamic_img_size=False)
PATCH_14 = create_backbone_config("test_vit", depth=1, patch_size=14, dynamic_img_size=False)
PATCH_16 = create_backbone_config("test_vit", depth=1, dynamic_img_size=False)
CONVNEXT = create_backbone_config("test_convnext")
RESNET = create_backbone_config("test_resnet")
SWIN = create_backbone_config("swin_tiny_patch4_window7_224", depths=(1, 1, 1, 1))
CROPPING_OVERRIDES = {"model.backbone": dict(_delete_=True, **PATCH_7)}


@pytest.mark.parametrize(
    ("backbones", "image_size", "expected"),
    [
        ([PATCH_14, RESNET], 140, 140),
        ([PATCH_16], 140, 144),
        ([PATCH_14, PATCH_16], 140, 112),
        ([PATCH_14, PATCH_16, CONVNEXT], 224, 224),
        ([CONVNEXT], 140, 128),
        ([SWIN], 140, 140),
    ],
)
def test_round_image_size_is_valid_for_all_backbones(backbones, image_size, expected):
    assert round_image_size(backbones, image_size) == expected


@pytest.mark.parametrize(
    ("backbones", "image_size", "message"),
    [
        ([PATCH_16], 140, "would crop .* 128 or 144"),
        ([PATCH_14, PATCH_16], 140, "would crop .* 112 or 224"),
        ([CONVNEXT], 142, "would crop .* 140 or 144"),
        ([create_backbone_config("tnt_s_patch16_224", depth=1)], 140, "would crop .* 128 or 144"),
        ([create_backbone_config("test_vit", depth=1, dynamic_img_size=True)], 140, "cannot take .* 128 or 144"),
    ],
)
def test_check_image_size_error_names_valid_sizes(backbones, image_size, message):
    with pytest.raises(SawtkError, match=message):
        check_image_size(backbones, image_size)


@pytest.mark.parametrize(
    ("backbone", "image_size"),
    [
        (CONVNEXT, 36),
        (RESNET, 33),
        (create_backbone_config("test_vit", dynamic_img_size=True, dynamic_img_pad=True), 40),
    ],
)
def test_accepted_size_reads_last_pixel(backbone, image_size):
    encoder = Encoder(backbone, image_size, (0.5,) * 3, (0.25,) * 3, frozen=True)
    encoder.check_cropping()
    images = torch.zeros(1, image_size, image_size, 3)
    images[0, -1, -1] = torch.nan
    assert encoder(images).isnan().any()


def test_new_run_rejects_cropping_size(tmp_path):
    with pytest.raises(SawtkError, match=r"would crop .* 8 px images\. Use an image size of 14\."):
        sawtk.train(toy.make_config(CROPPING_OVERRIDES), tmp_path)


def test_existing_run_resumes_with_cropping_size(tmp_path, monkeypatch):
    config = toy.make_config(CROPPING_OVERRIDES | {"train_cfg": dict(max_epochs=1, iters_per_epoch=1)})
    with monkeypatch.context() as patch:
        patch.setattr(Encoder, "check_cropping", lambda _: None)
        sawtk.train(config, tmp_path)
    sawtk.train(config, tmp_path, resume=True, overrides={"train_cfg.max_epochs": 2})
    assert read_checkpoint(tmp_path)["loop"]["steps"] == 2


@pytest.fixture
def fit_options(tmp_path):
    for label in range(2):
        toy.write_images(tmp_path / "images" / str(label), label, 1, seed=label)
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "test_vit.pth")
    overrides = {"train_cfg": dict(max_epochs=1, iters_per_epoch=1), "default_hooks.report": None}
    paths = dict(labeled=tmp_path / "images", work_dir=tmp_path / "run", backbone=tmp_path / "test_vit.pth")
    return paths | dict(finetune=False, overrides=overrides)


def test_fit_rounds_default_size(fit_options):
    sawtk.fit(**fit_options)
    assert read_checkpoint(fit_options["work_dir"])["preprocessing"]["image_size"] == 144


def test_fit_rejects_explicit_cropping_size(fit_options):
    with pytest.raises(SawtkError, match="96 or 112"):
        sawtk.fit(**fit_options, image_size=100)
