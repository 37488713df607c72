# Every method, on a small network, under a long-tailed and a reversed pool.
base = "fixmatch_cifar10_lt_small"
seeds = [0]
overrides = {"default_hooks.report": None}
distributions = {"long-tailed": {}, "reversed": {"data.unlabeled.shape": "reversed"}}

_saw_overrides = {"default_hooks.saw": dict(type="SAWHook")}
_balancer_names = ["DARP", "ABC", "DASO", "CoSSL", "Adsh", "DebiasPL", "ACR", "SimPro", "CDMAD", "ADELLO", "CRT"]
_algorithm_names = [
    "UDA",
    "FlexMatch",
    "FreeMatch",
    "SoftMatch",
    "PseudoLabel",
    "MeanTeacher",
    "MixMatch",
    "ReMixMatch",
]

methods = {
    "Supervised": {"model.type": "Supervised"},
    "FixMatch": {},
    "+SAW": _saw_overrides,
    "+LA": {"model.balancers.la.type": "LogitAdjustment"},
    "+post-hoc LA": {"model.balancers.la.type": "PostHocAdjustment"},
    "+SAW+LA": {**_saw_overrides, "model.balancers.la.type": "PostHocAdjustment"},
    "+SAW+CRT": {**_saw_overrides, "model.balancers.crt.type": "CRT"},
    **{f"+{_name}": {"model.balancers.method.type": _name} for _name in _balancer_names},
    "+ACR, strength 1": {"model.balancers.acr": dict(type="ACR", strength=1.0)},
    "+SimPro, tau 1": {"model.balancers.simpro": dict(type="SimPro", tau=1.0)},
    "+PoolPrior": {"model.balancers.prior.type": "PoolPrior"},
    "+LabelShift": {"model.balancers.shift.type": "LabelShift"},
    "+LabelShift, correction 0.2": {"model.balancers.shift": dict(type="LabelShift", correction=0.2)},
    "+CReST": {"model.balancers.crest": dict(type="CReST", generations=3)},
    "+CReST+": {"model.balancers.crest": dict(type="CReST", generations=3, align=True)},
    **{_name: {"model.type": _name} for _name in _algorithm_names},
}
