# The sawtk recipe on CIFAR-100-LT.
_base_ = "sawtk_cifar10_lt.py"

data = dict(type="CIFAR100", labeled=dict(head=150, ratio=10), unlabeled=dict(head=300, ratio=10))
model = dict(backbone=dict(widths=[32, 96, 256]))
