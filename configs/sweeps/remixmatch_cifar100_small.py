# ReMixMatch with and without SAW on 100 classes, where USB's version collapses.
base = "fixmatch_cifar10_lt_small"
overrides = {
    "data": dict(type="CIFAR100", labeled=dict(head=50, ratio=10), unlabeled=dict(head=100, ratio=10)),
    "data.eval_per_class": 20,
    "data.batch_size.unlabeled": 32,
    "model.type": "ReMixMatch",
}
methods = {"ReMixMatch": {}, "ReMixMatch+SAW": {"model.align": False, "default_hooks.saw": dict(type="SAWHook")}}
