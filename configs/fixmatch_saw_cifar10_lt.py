# FixMatch+SAW on CIFAR-10-LT in the authors' recipe, with the automatic β of nearly all their scripts.
# Their example script sets β = 0.99, which does not reproduce their training log.
_base_ = ["fixmatch_cifar10_lt.py", "_base_/methods/saw_paper.py"]
