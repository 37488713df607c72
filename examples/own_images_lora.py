# own_images.py with LoRA on the last six blocks of DINOv2's ViT-S/14.
_base_ = "own_images.py"

model = dict(
    backbone=dict(name="vit_small_patch14_dinov2.lvd142m"),
    adapter=dict(type="LoRA", rank=8, last_blocks=6),
)
optim_wrapper = dict(backbone_lr_scale="auto")
