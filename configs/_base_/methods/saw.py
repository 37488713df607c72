# SAW with SAWHook's defaults. They cap the weights, so a class missing from the pool cannot disable the unlabeled loss.
default_hooks = dict(saw=dict(type="SAWHook", weighting=dict(type="effective_number", beta="auto")))
