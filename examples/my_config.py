_base_ = "{{$SAWTK_CONFIGS:configs}}/fixmatch_saw_cifar10_lt.py"
custom_imports = dict(imports=["my_weighting"])
default_hooks = dict(saw=dict(weighting=dict(_delete_=True, type="inverse_sqrt", power=0.4)))
