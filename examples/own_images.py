# Fine-tune ResNet-18 on your own image directories with FixMatch+SAW. `sawtk fit` writes a config like this one.
_weak = [dict(type="RandomResizedCrop", scale=(0.7, 1.0)), dict(type="RandomFlip")]

data = dict(
    type="ImageFiles",
    files=dict(labeled="images/labeled", unlabeled="images/unlabeled", val=None),
    image_size=224,
    batch_size=dict(labeled=32, unlabeled=32),
    views=dict(weak=_weak, strong=[*_weak, dict(type="RandAugment", num_ops=2)]),
)
model = dict(type="FixMatch", backbone=dict(type="TimmBackbone", name="resnet18.a1_in1k", pretrained=True))
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=1e-3, weight_decay=0.05), backbone_lr_scale=0.3)
param_scheduler = dict(shape="cosine", warmup=0.05)
train_cfg = dict(max_epochs=10, iters_per_epoch=100, average_last=1)
default_hooks = dict(saw=dict(type="SAWHook"))
