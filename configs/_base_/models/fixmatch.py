# FixMatch on WRN-28-2, as the SAW authors run it.
model = dict(
    type="FixMatch",
    backbone=dict(type="TimmBackbone", name="wrn_28_2"),
    head_init="xavier_normal",
    strong_views=2,
    ema=dict(decay=0.999, warmup=False),
)
