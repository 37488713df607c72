# A small network and a short schedule, to test a method in a minute on one core.
_base_ = ["_base_/datasets/cifar10_lt.py", "_base_/default_runtime.py"]
_weak = [dict(type="RandomCrop", padding=2, mode="reflect"), dict(type="RandomFlip")]
_strong = [*_weak, dict(type="RandAugment", num_ops=2), dict(type="Cutout", size=(0, 0.4))]

data = dict(
    pool_includes_labeled=False,
    batch_size=dict(labeled=32, unlabeled=64),
    views=dict(weak=_weak, strong=_strong),
)
model = dict(type="FixMatch", backbone=dict(type="QuickNet", widths=[32, 96]))
optim_wrapper = dict(optimizer=dict(type="Muon", lr=0.02, weight_decay=0.1))
param_scheduler = dict(shape="linear", warmup=0.05)
train_cfg = dict(max_epochs=10, iters_per_epoch=100, val_interval=10, average_last=1)
