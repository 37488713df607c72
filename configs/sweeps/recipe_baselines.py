# Baselines with the sawtk recipe's network and optimizer. Each takes as long as 4,000 steps of the recipe.
base = "sawtk_cifar10_lt"
overrides = {"model.balancers.shift": None, "model.threshold": 0.95, "train_cfg.max_epochs": 10}

_fixmatch_overrides = {"train_cfg.iters_per_epoch": 350}
methods = {
    "labels only": {
        "model": dict(
            _delete_=True,
            type="Supervised",
            backbone=dict(type="QuickNet", widths=[32, 96, 128], stride=1),
            ema=dict(decay=0.98),
            balancers=dict(la=dict(type="LogitAdjustment", tau=1.3)),
        ),
        "data.views.weak": [
            dict(type="RandomCrop", padding=2, mode="reflect"),
            dict(type="RandomFlip"),
            dict(type="RandAugment", num_ops=2, prob=0.75),
            dict(type="Cutout", size=(0, 0.4)),
        ],
        "train_cfg.iters_per_epoch": 650,
    },
    "FixMatch": _fixmatch_overrides,
    "FixMatch+SAW": _fixmatch_overrides | {"default_hooks.saw": dict(type="SAWHook")},
}
