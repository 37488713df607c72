# STL-10-LT as the SAW authors run it: RandAugment at 96 px, and all other transforms at 32 px.
_resize = dict(type="Resize", size=32)
_weak = [_resize, dict(type="RandomCrop", padding=4, mode="zeros"), dict(type="RandomFlip")]

data = dict(
    type="STL10",
    root="data",
    labeled=dict(head=450, ratio=10, shape="long_tail"),
    pool_includes_labeled=True,
    split_seed=None,
    batch_size=dict(labeled=64, unlabeled=64),
    views=dict(
        plain=[_resize],
        weak=_weak,
        strong=[dict(type="RandAugment", policy="saw", num_ops=3, magnitude=4), *_weak, dict(type="Cutout")],
    ),
)
