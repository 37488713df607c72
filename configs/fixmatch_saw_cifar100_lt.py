_base_ = ["fixmatch_cifar100_lt.py", "_base_/methods/saw_paper.py"]
