# The sensitivity of the sawtk recipe to the class order, the split and the dataset.
base = "sawtk_cifar10_lt"
overrides = {"data.evaluate_on": "dev", "train_cfg.max_epochs": 10}

methods = {"5 minutes": {}}
distributions = {
    "shuffled classes": {"data.class_seed": 1},
    "another split": {"data.split_seed": 1},
    "Fashion-MNIST": {"data.type": "FashionMNIST"},
}
