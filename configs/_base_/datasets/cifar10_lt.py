# CIFAR-10-LT with the SAW authors' split, batch and augmentation.
_weak = [dict(type="RandomCrop", padding=4, mode="zeros"), dict(type="RandomFlip")]

data = dict(
    type="CIFAR10",
    root="data",
    labeled=dict(head=1500, ratio=100, shape="long_tail"),
    unlabeled=dict(head=3000, ratio=100, shape="long_tail"),
    pool_includes_labeled=True,
    split_seed=None,
    batch_size=dict(labeled=64, unlabeled=64),
    views=dict(
        weak=_weak,
        strong=[dict(type="RandAugment", policy="saw", num_ops=3, magnitude=4), *_weak, dict(type="Cutout")],
    ),
)
