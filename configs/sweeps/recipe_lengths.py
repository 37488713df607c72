# The sawtk recipe at two lengths, named for their time on two CPU cores.
base = "sawtk_cifar10_lt"
seeds = [0, 1, 2]
methods = {"5 minutes": {"train_cfg.max_epochs": 10}, "10 minutes": {}}
