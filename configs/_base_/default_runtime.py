randomness = dict(seed=0)
env_cfg = dict(device="auto", precision="auto", fast=True)
log_level = "INFO"
