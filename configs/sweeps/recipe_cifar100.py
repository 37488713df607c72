# The sawtk recipe against FixMatch+SAW at equal training time, on a small split of CIFAR-100.
base = "sawtk_cifar100_lt"
overrides = {"data.labeled.head": 50, "data.unlabeled.head": 100, "data.eval_per_class": 20, "train_cfg.max_epochs": 10}

methods = {
    "ours": {"train_cfg.iters_per_epoch": 240},
    "FixMatch+SAW": {
        "model.balancers.shift": None,
        "model.threshold": 0.95,
        "default_hooks.saw": dict(type="SAWHook"),
        "train_cfg.iters_per_epoch": 210,
    },
}
