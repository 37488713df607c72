# The SAW paper: uniform against inverse against smoothed weights.
base = "fixmatch_saw_cifar10_lt"
seeds = [0, 1, 2]
distributions = {"ratio 100": {}}

_weightings = {
    "uniform": dict(type="uniform"),
    "inverse frequency": dict(type="inverse_frequency"),
    **{f"beta {_beta}": dict(type="effective_number", beta=_beta) for _beta in (0.9, 0.99, 0.999, 0.9999, "auto")},
    **{f"nu {_nu}": dict(type="smoothed_inverse", nu=_nu) for _nu in (10, 100, 1000)},
}
methods = {
    _name: {"default_hooks.saw.weighting": dict(_delete_=True, **_options)} for _name, _options in _weightings.items()
}
