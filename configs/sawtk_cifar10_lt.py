# The sawtk recipe trains from scratch in minutes on a CPU, with the same hyperparameters for every pool distribution.
_base_ = ["_base_/datasets/cifar10_lt.py", "_base_/default_runtime.py"]
_weak = [dict(type="RandomCrop", padding=2, mode="reflect"), dict(type="RandomFlip")]
_strong = [*_weak, dict(type="RandAugment", num_ops=2, prob=0.75), dict(type="Cutout", size=(0, 0.4))]

data = dict(pool_includes_labeled=False, views=dict(weak=_weak, strong=_strong))
model = dict(
    type="FixMatch",
    backbone=dict(type="QuickNet", widths=[32, 96, 128], stride=1),
    threshold=0.7,
    teacher="ema",
    ema=dict(decay=0.98),
    balancers=dict(shift=dict(type="LabelShift")),
)
optim_wrapper = dict(optimizer=dict(type="Muon", lr=0.015, weight_decay=0.15))
param_scheduler = dict(shape="linear", warmup=0.03)
train_cfg = dict(max_epochs=20, iters_per_epoch=400, val_interval=5, average_last=1)
