# The demo with and without SAW.
base = "demo"
seeds = [0, 1, 2]
methods = {"FixMatch": {"default_hooks.saw": None}, "FixMatch+SAW": {}}
