# The SAW paper: a labeled ratio of 100, and pools that differ from it.
_base_ = "saw_cifar10_ratios.py"

distributions = {
    "_delete_": True,
    "uniform": {"data.unlabeled.shape": "uniform"},
    "pool ratio 50": {"data.unlabeled.ratio": 50},
    "pool ratio 150": {"data.unlabeled.ratio": 150},
    "reversed": {"data.unlabeled.shape": "reversed"},
}
