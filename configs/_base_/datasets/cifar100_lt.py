_base_ = "cifar10_lt.py"

data = dict(type="CIFAR100", labeled=dict(head=150, ratio=10), unlabeled=dict(head=300, ratio=10))
