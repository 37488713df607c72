# Fine-tune ResNet-18 on the tiles of slides with FixMatch+SAW. Unannotated tissue is the unlabeled pool.
_weak = [dict(type="RandomResizedCrop", scale=(0.7, 1.0)), dict(type="RandomDihedral")]

data = dict(
    type="SlideTiles",
    files=dict(slides="slides", annotations="annotations", val_slides=None),
    tiles=dict(tile_size=224, target_mpp=0.5),
    max_unlabeled_tiles=2000,
    batch_size=dict(labeled=32, unlabeled=32),
    views=dict(
        weak=[*_weak, dict(type="StainJitter", sigma=0.05)],
        strong=[*_weak, dict(type="StainJitter", sigma=0.2), dict(type="RandAugment", num_ops=2, colour=False)],
    ),
)
model = dict(type="FixMatch", backbone=dict(type="TimmBackbone", name="resnet18.a1_in1k", pretrained=True))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05), backbone_lr_scale=0.3)
param_scheduler = dict(shape="cosine", warmup=0.05)
train_cfg = dict(max_epochs=10, iters_per_epoch=100, average_last=1)
default_hooks = dict(saw=dict(type="SAWHook"))
