# The SAW paper: STL-10-LT, whose pool has an unknown distribution.
base = "fixmatch_saw_stl10_lt"
seeds = [0, 1, 2]
methods = {
    "FixMatch": {"base": "fixmatch_stl10_lt"},
    "FixMatch+SAW": {},
    "FixMatch+SAW+LA": {"model.balancers.la.type": "PostHocAdjustment"},
    "FixMatch+SAW+cRT": {"model.balancers.crt.type": "CRT"},
    "ReMixMatch": {"base": "remixmatch_stl10_lt"},
    "ReMixMatch+SAW": {"base": "remixmatch_saw_stl10_lt"},
}
distributions = {f"ratio {_ratio}": {"data.labeled.ratio": _ratio} for _ratio in (10, 20)}
