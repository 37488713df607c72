# The SAW paper: CIFAR-10-LT with the same ratio in the labeled set and the pool.
base = "fixmatch_saw_cifar10_lt"
seeds = [0, 1, 2]
methods = {
    "FixMatch": {"base": "fixmatch_cifar10_lt"},
    "FixMatch+SAW": {},
    "FixMatch+SAW+LA": {"model.balancers.la.type": "PostHocAdjustment"},
    "FixMatch+SAW+cRT": {"model.balancers.crt.type": "CRT"},
    "ReMixMatch": {"base": "remixmatch_cifar10_lt"},
    "ReMixMatch+SAW": {"base": "remixmatch_saw_cifar10_lt"},
}
distributions = {
    f"ratio {_ratio}": {"data.labeled.ratio": _ratio, "data.unlabeled.ratio": _ratio} for _ratio in (50, 100, 150)
}
