"""The built-in weightings. Each maps float64 counts `[K]`, all at least 1, to raw positive weights."""

import math
from typing import Literal

import torch
from torch import Tensor

from sawtk.options import Fraction, NonNegative
from sawtk.registry import WEIGHTINGS


@WEIGHTINGS.register_module()
def effective_number(counts: Tensor, beta: Fraction | Literal["auto"] = "auto") -> Tensor:
    """Return (1 - β) / (1 - β^n_k): uniform at β = 0, inverse frequency at β = 1. Auto is β = 1 - K / Σn."""
    resolved_beta = 1 - len(counts) / float(counts.sum()) if beta == "auto" else beta
    if resolved_beta == 0:
        return uniform(counts)
    if resolved_beta == 1:
        return inverse_frequency(counts)
    return (1 - resolved_beta) / -torch.expm1(counts * math.log(resolved_beta))


@WEIGHTINGS.register_module()
def smoothed_inverse(counts: Tensor, nu: NonNegative = 100.0) -> Tensor:
    """Return n / (n + nu * n_k) with n = Σn_k: uniform at nu = 0, and near inverse frequency for large nu."""
    return counts.sum() / (counts.sum() + nu * counts)


@WEIGHTINGS.register_module()
def power(counts: Tensor, exponent: NonNegative = 0.7) -> Tensor:
    """Return (n / n_k)^exponent."""
    return (counts.sum() / counts) ** exponent


@WEIGHTINGS.register_module()
def inverse_frequency(counts: Tensor) -> Tensor:
    """Return 1 / n_k."""
    return 1 / counts


@WEIGHTINGS.register_module()
def uniform(counts: Tensor) -> Tensor:
    """Return 1 for every class."""
    return torch.ones_like(counts)
