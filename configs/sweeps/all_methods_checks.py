# A second seed for the methods that score below FixMatch in all_methods, and their options for a short run.
base = "fixmatch_cifar10_lt_small"
seeds = [1]
overrides = {"default_hooks.report": None}

methods = {
    "ReMixMatch": {"model.type": "ReMixMatch"},
    "ReMixMatch, ramp over the run": {"model.type": "ReMixMatch", "model.ramp_until": 1.0},
    "FixMatch": {},
    "+ACR": {"model.balancers.acr.type": "ACR"},
    "+SimPro": {"model.balancers.simpro.type": "SimPro"},
    "MixMatch, weight 10": {"model.type": "MixMatch", "model.unlabeled_weight": 10},
}
