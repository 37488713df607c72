# The demo with the custom balancer and the custom transform.
_base_ = "{{$SAWTK_CONFIGS:configs}}/demo.py"
custom_imports = dict(imports=["my_method", "my_transform"])

model = dict(balancers=dict(lenient=dict(type="LenientTail", low=0.6)))
data = dict(views=dict(strong=[dict(type="RandomGrey", prob=0.5), dict(type="RandAugment", num_ops=2)]))
