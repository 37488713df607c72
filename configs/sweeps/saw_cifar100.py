# The SAW paper: CIFAR-100-LT.
base = "fixmatch_saw_cifar100_lt"
seeds = [0, 1, 2]
methods = {
    "FixMatch": {"base": "fixmatch_cifar100_lt"},
    "FixMatch+SAW": {},
    "FixMatch+SAW+LA": {"model.balancers.la.type": "PostHocAdjustment"},
    "FixMatch+SAW+cRT": {"model.balancers.crt.type": "CRT"},
    "ReMixMatch": {"base": "remixmatch_cifar100_lt"},
    "ReMixMatch+SAW": {"base": "remixmatch_saw_cifar100_lt"},
}
distributions = {
    f"ratio {_ratio}": {"data.labeled.ratio": _ratio, "data.unlabeled.ratio": _ratio} for _ratio in (10, 20)
}
