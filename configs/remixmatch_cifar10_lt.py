_base_ = [
    "_base_/datasets/cifar10_lt.py",
    "_base_/models/remixmatch.py",
    "_base_/schedules/adam_250k.py",
    "_base_/default_runtime.py",
]
