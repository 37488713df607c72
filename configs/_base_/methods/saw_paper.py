# SAW as its authors' code runs it: counts from the running table, and no cap on the weights.
# Use it to reproduce the paper. For other data, inherit saw.py.
_base_ = "saw.py"

default_hooks = dict(saw=dict(count="table", max_ratio=None))
