# The SAW authors' schedule. They decay every weight by 0.02 * lr after each Adam step, which equals AdamW.
optim_wrapper = dict(optimizer=dict(type="AdamW", lr=0.002, weight_decay=0.02), decay_norm_and_bias=True)
param_scheduler = dict(shape="constant")
train_cfg = dict(max_epochs=500, iters_per_epoch=500)
