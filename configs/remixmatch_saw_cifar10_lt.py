_base_ = ["remixmatch_cifar10_lt.py", "_base_/methods/saw_paper.py"]

# The authors turn distribution alignment off under SAW.
model = dict(align=False)
