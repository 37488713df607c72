"""The optimizers. Each takes its learning rate as a tensor, which the loop fills in place."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from sawtk.adapters import Adapter
from sawtk.config.schema import OptimOptions
from sawtk.engine.lr_scales import compute_lr_scales
from sawtk.engine.muon import Muon
from sawtk.errors import SawtkError
from sawtk.options import Fraction, NonNegative, Positive
from sawtk.registry import OPTIMIZERS

OPTIMIZERS.register_module(module=Muon)


@OPTIMIZERS.register_module(name="SGD")
def build_sgd(
    lr: Positive, momentum: Fraction = 0.9, nesterov: bool = True, weight_decay: NonNegative = 0.0, *, params: list
) -> Optimizer:
    nesterov = nesterov and momentum > 0
    return torch.optim.SGD(params, lr, momentum, weight_decay=weight_decay, nesterov=nesterov, fused=True)


@OPTIMIZERS.register_module(name="AdamW")
def build_adamw(
    lr: Positive, betas: Sequence[float] = (0.9, 0.999), weight_decay: NonNegative = 0.0, *, params: list
) -> Optimizer:
    if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
        raise SawtkError(f"AdamW.betas must be two numbers in [0, 1), but is {betas}. Correct it in the config.")
    is_cuda = params[0]["params"][0].is_cuda
    return torch.optim.AdamW(
        params, lr, (float(betas[0]), float(betas[1])), weight_decay=weight_decay, fused=True, capturable=is_cuda
    )


def build_optimizer(
    model: nn.Module, backbone: nn.Module, options: OptimOptions, adapter: Adapter | None = None
) -> Optimizer:
    """Group the trainable parameters by weight decay, membership of `backbone` and rate, and build their optimizer.

    Without `layer_decay` there are at most four groups, so fused kernels get long lists. Each group stores its
    unscheduled `initial_lr`.
    """
    backbone_scales = compute_lr_scales(backbone, options, adapter)
    groups: dict[tuple[bool, float | None], dict[str, Any]] = {}
    for parameter in model.parameters():
        if parameter.requires_grad:
            has_decay = options.decay_norm_and_bias or parameter.ndim > 1
            key = (has_decay, backbone_scales.get(parameter))
            group = {"params": [], "scale": backbone_scales.get(parameter, 1.0)}
            groups.setdefault(key, group if has_decay else group | {"weight_decay": 0.0})
            groups[key]["params"].append(parameter)
    optimizer = OPTIMIZERS.build(options.optimizer, params=list(groups.values()))
    for group in optimizer.param_groups:
        group["initial_lr"] = group["lr"] * group["scale"]
        group["lr"] = torch.tensor(group["initial_lr"], device=group["params"][0].device)
    return optimizer


def get_optimizer_state(model: nn.Module, optimizer: Optimizer) -> dict[str, dict[str, Tensor]]:
    """Return the optimizer's tensors by parameter name. Hyperparameters are omitted, since the config holds them."""
    return {
        name: dict(optimizer.state[parameter])
        for name, parameter in model.named_parameters()
        if parameter in optimizer.state
    }


def restore_optimizer(model: nn.Module, optimizer: Optimizer, state: dict[str, dict[str, Tensor]]) -> None:
    """Load `state`, converting each tensor to its parameter's memory format, which fused kernels require."""
    for name, parameter_state in state.items():
        parameter = model.get_parameter(name)
        optimizer.state[parameter] = {
            key: torch.empty_like(parameter).copy_(value) if value.ndim else value.to(parameter.device, copy=True)
            for key, value in parameter_state.items()
        }
