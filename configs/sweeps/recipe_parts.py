# An ablation of the sawtk recipe at half its length: each method removes or replaces one component.
base = "sawtk_cifar10_lt"
overrides = {"data.evaluate_on": "dev", "train_cfg.max_epochs": 10}

_shift_key = "model.balancers.shift"
methods = {
    "whole": {},
    "running prior": {_shift_key: dict(_delete_=True, type="PoolPrior", tau=1.3), "train_cfg.iters_per_epoch": 350},
    "no lean": {f"{_shift_key}.tau": 1, f"{_shift_key}.lean": 0},
    "no correction": {f"{_shift_key}.correction": 0},
    "weak labeled view": {f"{_shift_key}.labeled_view": "weak"},
    "live teacher": {"model.teacher": "live"},
    "AdamW": {"optim_wrapper.optimizer": dict(_delete_=True, type="AdamW", lr=0.01, weight_decay=0.15)},
}
distributions = {"long_tail": {}, "reversed": {"data.unlabeled.shape": "reversed"}}
