# FixMatch+SAW in the recipe of Microsoft's USB. It differs from USB in three ways: the weak view is
# forwarded separately and without gradient, which changes BatchNorm's batches; the counting pass uses plain
# images, not weak views; and the reported score is the mean of the last 20 evaluations, not the maximum.
_base_ = "fixmatch_saw_cifar10_lt.py"
_weak = [dict(type="RandomCrop", padding=4, mode="reflect"), dict(type="RandomFlip")]
_strong = [*_weak, dict(type="RandAugment", policy="fixmatch", num_ops=3), dict(type="Cutout", size=(0, 0.5))]

data = dict(pool_includes_labeled=False, batch_size=dict(unlabeled=128), views=dict(weak=_weak, strong=_strong))
model = dict(strong_views=1, ema=dict(buffers="copy"))
optim_wrapper = dict(optimizer=dict(type="SGD", lr=0.03, momentum=0.9, nesterov=True, weight_decay=5e-4))
train_cfg = dict(max_epochs=256, iters_per_epoch=1024)
default_hooks = dict(saw=dict(count="ema_pass"))
