import pytest
import torch
from torch import nn

from sawtk.config.schema import OptimOptions
from sawtk.engine.optimizers import build_optimizer, get_optimizer_state, restore_optimizer


@pytest.fixture
def groups_by_name():
    """The parameter group of each parameter of a two-layer model, whose layer 0 is the backbone."""
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    options = OptimOptions(dict(type="SGD", lr=0.1, weight_decay=0.5), backbone_lr_scale=0.1)
    groups = build_optimizer(model, model[0], options).param_groups
    groups_by_parameter = {parameter: group for group in groups for parameter in group["params"]}
    return {name: groups_by_parameter[parameter] for name, parameter in model.named_parameters()}


def test_build_optimizer_excludes_biases_from_weight_decay(groups_by_name):
    weight_decays = {name: group["weight_decay"] for name, group in groups_by_name.items()}
    assert weight_decays == {"0.weight": 0.5, "0.bias": 0, "1.weight": 0.5, "1.bias": 0}


def test_build_optimizer_scales_the_backbone_learning_rate(groups_by_name):
    learning_rates = {name: float(group["lr"]) for name, group in groups_by_name.items()}
    assert learning_rates == pytest.approx({"0.weight": 0.01, "0.bias": 0.01, "1.weight": 0.1, "1.bias": 0.1})


@pytest.mark.parametrize("optimizer_name", ["SGD", "AdamW", "Muon"])
def test_restore_optimizer_converts_the_memory_format(optimizer_name):
    torch.manual_seed(0)
    images = torch.randn(2, 3, 5, 5)
    options = OptimOptions(dict(type=optimizer_name, lr=0.01))
    source_model = nn.Conv2d(3, 4, 3)
    restored_model = nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)
    optimizers = {model: build_optimizer(model, model, options) for model in (source_model, restored_model)}

    def run_step(model):
        model.zero_grad()
        model(images).square().mean().backward()
        optimizers[model].step()

    run_step(source_model)
    restored_model.load_state_dict(source_model.state_dict())
    optimizer_state = get_optimizer_state(source_model, optimizers[source_model])
    restore_optimizer(restored_model, optimizers[restored_model], optimizer_state)
    run_step(source_model)
    run_step(restored_model)
    torch.testing.assert_close(restored_model.weight, source_model.weight, atol=1e-4, rtol=0)
