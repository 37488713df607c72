"""A registry entry or visualizer backend that cannot work is reported in one line, before the first step."""

import sys

import pytest
import torch
import toy
from mmengine.registry import VISBACKENDS
from mmengine.visualization import BaseVisBackend
from toy.commands import get_train_error

import sawtk
from sawtk.algorithms import Algorithm
from sawtk.balancers import Balancer, Stage
from sawtk.datasets import Dataset
from sawtk.registry import (
    ALGORITHMS,
    BACKBONES,
    BALANCERS,
    DATASETS,
    HOOKS,
    METRICS,
    OPTIMIZERS,
    TRANSFORMS,
    WEIGHTINGS,
)
from sawtk.structures import View

ENTRY_CONFIG = dict(type="Entry")
OVERRIDES_BY_REGISTRY = {
    ALGORITHMS: {"model.type": "Entry"},
    BACKBONES: {"model.backbone": ENTRY_CONFIG},
    BALANCERS: {"model.balancers.entry": ENTRY_CONFIG},
    DATASETS: {"data": dict(_delete_=True, type="Entry", batch_size={})},
    HOOKS: {"custom_hooks": [ENTRY_CONFIG]},
    METRICS: {"val_evaluator": [ENTRY_CONFIG]},
    OPTIMIZERS: {"optim_wrapper.optimizer.type": "Entry"},
    TRANSFORMS: {"data.views.weak": [ENTRY_CONFIG]},
    VISBACKENDS: {"visualizer.vis_backends": [ENTRY_CONFIG]},
    WEIGHTINGS: {"default_hooks.saw.weighting": ENTRY_CONFIG},
}


def create_subclass(base_class, **attributes):
    return type("Entry", (base_class,), attributes)


def create_backend(**methods):
    return create_subclass(BaseVisBackend, experiment=None, _init_env=None, **methods)


def raise_connection_error(*_, **__):
    raise ConnectionError("Not logged in")


@pytest.fixture
def get_setup_error(cli, tmp_path, monkeypatch):
    """A function from overrides to the error of `sawtk train`. The test fails if a training step runs."""
    monkeypatch.setattr(toy.SignalHook, "after_train_iter", lambda *_, **__: pytest.fail("Training started."))
    return lambda overrides: get_train_error(cli, tmp_path, overrides=overrides)


@pytest.mark.parametrize(
    ("registry", "entry", "expected"),
    [
        (ALGORITHMS, create_subclass(torch.nn.Module), "must be one of sawtk.algorithms"),
        (ALGORITHMS, create_subclass(Algorithm), "does not define the method 'loss'"),
        (ALGORITHMS, create_subclass(Algorithm, loss=None), "does not define base_views"),
        (ALGORITHMS, create_subclass(Algorithm, loss=None, capabilities="pool"), "Write capabilities = ('pool',)"),
        (ALGORITHMS, create_subclass(Algorithm, loss=None, pseudo_labels=None), "Rename it to 'compute_targets'"),
        (BACKBONES, create_subclass(torch.nn.Module, forward=lambda self, images: (images,)), "returns a tuple"),
        (BALANCERS, create_subclass(Balancer, needs=("masks",)), "needs entry 'masks'. Did you mean 'mask'"),
        (BALANCERS, create_subclass(Balancer, needs="pool"), "Write needs = ('pool',)"),
        (BALANCERS, create_subclass(Balancer, claims="mask"), "Write claims = ('mask',)"),
        (BALANCERS, create_subclass(Balancer, heads="aux"), "Write heads = ('aux',)"),
        (BALANCERS, create_subclass(Balancer, stages=Stage()), "must be a tuple"),
        (BALANCERS, create_subclass(Balancer, __init__=lambda self: None), "keyword-only parameter 'info'"),
        (BALANCERS, create_subclass(Balancer, test_head=lambda self: "aux"), "Unknown test_head 'aux'"),
        (BALANCERS, create_subclass(Balancer, views=lambda self: {"a": View("labelled", "weak")}), "mean 'labeled'"),
        (BALANCERS, create_subclass(object), "must be one of sawtk.balancers"),
        (DATASETS, create_subclass(torch.utils.data.Dataset), "subclass of torch.utils.data"),
        (DATASETS, lambda **_: torch.utils.data.TensorDataset(), "did not build an initialized"),
        (DATASETS, create_subclass(Dataset), "does not define the method 'load'"),
        (DATASETS, create_subclass(Dataset, load=lambda self: []), "returned a list, but must return Splits"),
        (HOOKS, create_subclass(object), "must be one of mmengine.hooks"),
        (METRICS, lambda confusion: {}, "is called with (confusion, info)"),
        (METRICS, lambda confusion, info: 1.0, "returned a float, but must return a dict"),
        (OPTIMIZERS, torch.optim.RMSprop, "keyword-only parameter 'params'"),
        (TRANSFORMS, torch.nn.Dropout, "is called with (images, rng)"),
        (VISBACKENDS, create_backend(add_scalars=raise_connection_error), "failed to initialize: Not logged in"),
        (WEIGHTINGS, lambda: None, "is called with (counts)"),
    ],
)
def test_entry_with_an_invalid_interface_is_rejected(get_setup_error, monkeypatch, registry, entry, expected):
    monkeypatch.setitem(registry.module_dict, "Entry", entry)
    assert expected in get_setup_error(OVERRIDES_BY_REGISTRY[registry])


@pytest.mark.parametrize("name", ["Aim", "ClearML", "DVCLive", "MLflow", "Neptune", "Tensorboard", "Wandb"])
def test_backend_without_its_package_is_rejected_before_data_is_read(get_setup_error, monkeypatch, name):
    monkeypatch.setitem(sys.modules, name.lower(), None)
    monkeypatch.delattr(toy.Toy, "read_raw_dataset")
    assert f"pip install {name.lower()}" in get_setup_error(
        {"visualizer.vis_backends": [dict(type=f"{name}VisBackend")]}
    )


def test_backend_failure_during_training_does_not_stop_the_run(tmp_path, monkeypatch):
    backend = create_backend(add_scalars=lambda self, scalars, *_, **__: scalars and raise_connection_error())
    monkeypatch.setitem(VISBACKENDS.module_dict, "Entry", backend)
    assert sawtk.train(toy.make_config(OVERRIDES_BY_REGISTRY[VISBACKENDS]), tmp_path)["steps"] == 20
