"""A custom weighting. `my_config.py` uses it."""

from sawtk.registry import WEIGHTINGS


@WEIGHTINGS.register_module()
def inverse_sqrt(counts, power=0.5):
    return counts**-power
