"""Muon (Jordan et al., 2024) for convolution weights, which PyTorch's Muon rejects, and AdamW for other parameters."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from sawtk.options import Fraction, NonNegative, Positive


def orthogonalize_matrix(matrix: Tensor) -> Tensor:
    """Return `matrix` with its singular values moved close to 1 by five quintic Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalized updates are scaled to AdamW's typical RMS, so both rules use the same `lr` and `weight_decay`.

    Args:
        lr: The learning rate.
        momentum: The Nesterov momentum of convolution weights, and AdamW's beta1 for other parameters.
        weight_decay: The decoupled weight decay.
    """

    def __init__(
        self, lr: Positive, momentum: Fraction = 0.9, weight_decay: NonNegative = 0.0, *, params: list
    ) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
            for parameter in parameters:
                if parameter.ndim == 4:
                    self._apply_muon_update(parameter, group)
            self._apply_adamw_update([parameter for parameter in parameters if parameter.ndim != 4], group)

    def _apply_muon_update(self, weight: Any, group: dict) -> None:
        state = self.state[weight]
        momentum = group["momentum"]
        if not state:
            state["mean"] = torch.zeros_like(weight.grad)
        nesterov_grad = weight.grad.lerp(state["mean"].lerp_(weight.grad, 1 - momentum), momentum).permute(0, 2, 3, 1)
        update = orthogonalize_matrix(nesterov_grad.flatten(1))
        scale = 0.2 * max(update.shape) ** 0.5
        update = update.reshape(nesterov_grad.shape).permute(0, 3, 1, 2)
        weight.addcmul_(update.add(weight, alpha=group["weight_decay"] / scale), group["lr"], value=-scale)

    def _apply_adamw_update(self, parameters: list, group: dict) -> None:
        for parameter in parameters:
            if not self.state[parameter]:
                zeros = torch.zeros_like(parameter)
                self.state[parameter].update(mean=zeros, square=zeros.clone(), step=parameter.new_zeros(()))
        first_moments, second_moments, step_counts = (
            [self.state[parameter][key] for parameter in parameters] for key in ("mean", "square", "step")
        )
        gradients = [parameter.grad for parameter in parameters]
        options = {"beta1": group["momentum"], "beta2": 0.99, "eps": 1e-8, "amsgrad": False, "maximize": False}
        options |= {key: group[key] for key in ("lr", "weight_decay")}
        adamw(parameters, gradients, first_moments, second_moments, [], step_counts, fused=True, **options)
