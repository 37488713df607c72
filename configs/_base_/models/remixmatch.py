# ReMixMatch on WRN-28-2, as the SAW authors run it: the unlabeled loss weight ramps up over the entire run.
model = dict(
    type="ReMixMatch",
    backbone=dict(type="TimmBackbone", name="wrn_28_2"),
    head_init="xavier_normal",
    split_batches=True,
    ramp_until=1.0,
    ema=dict(decay=0.999, warmup=False),
)
