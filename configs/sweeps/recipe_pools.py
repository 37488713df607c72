# The sawtk recipe, with the same hyperparameters for five pool distributions.
base = "sawtk_cifar10_lt"
methods = {"10 minutes": {}}
distributions = {
    shape: {"data.unlabeled.shape": shape} for shape in ("long_tail", "reversed", "uniform", "middle", "head_tail")
}
