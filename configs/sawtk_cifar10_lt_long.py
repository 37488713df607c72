# The sawtk recipe for a longer run: a wider network, and more regularization against fitting wrong pseudo-labels.
_base_ = "sawtk_cifar10_lt.py"
_crop_and_flip = [dict(type="RandomCrop", padding=4, mode="reflect"), dict(type="RandomFlip")]

data = dict(
    views=dict(strong=[*_crop_and_flip, dict(type="RandAugment", num_ops=2), dict(type="Cutout", size=(0, 0.5))])
)
model = dict(
    backbone=dict(widths=[48, 128, 256]),
    threshold=0.95,
    ema=dict(decay=0.99),
    balancers=dict(shift=dict(share=0.12, correction=0.5)),
)
optim_wrapper = dict(optimizer=dict(lr=0.01))
train_cfg = dict(max_epochs=40)
