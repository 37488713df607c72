# FixMatch+SAW on the long-tailed Fashion-MNIST sample that ships with sawtk. It takes about a minute on two cores.
_base_ = "_base_/default_runtime.py"
_weak = [dict(type="RandomCrop", padding=2), dict(type="RandomFlip")]

data = dict(
    type="FashionSample",
    labeled=dict(head=500, ratio=50),
    unlabeled=dict(head=1000, ratio=50),
    batch_size=dict(labeled=32, unlabeled=32),
    views=dict(weak=_weak, strong=[*_weak, dict(type="RandAugment", num_ops=2), dict(type="Cutout", size=(0, 0.5))]),
)
model = dict(type="FixMatch", backbone=dict(type="QuickNet", widths=[32, 96]))
optim_wrapper = dict(optimizer=dict(type="Muon", lr=0.02, weight_decay=0.05))
param_scheduler = dict(shape="linear", warmup=0.05)
train_cfg = dict(max_epochs=8, iters_per_epoch=125, average_last=1)
default_hooks = dict(saw=dict(type="SAWHook"))
