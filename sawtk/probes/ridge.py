"""Weighted ridge regression onto class targets, in closed form."""

import torch
from torch import Tensor, nn

from sawtk.probes.head import LinearHead


class RidgeSystem:
    """Minimizes Σ w_i ‖W x_i + b - y_i‖² + penalty · (‖W‖² + ‖b‖²), for any subset of the rows.

    It keeps the smaller of the kernel matrix `[N, N]` and the Gram matrix `[D, D]`, so a subset costs one solve.

    Args:
        features: `[N, D]`.
        targets: Class probabilities `[N, K]`.
        weights: `[N]`, all positive.
    """

    def __init__(self, features: Tensor, targets: Tensor, weights: Tensor, penalty: float) -> None:
        scales = weights.sqrt()[:, None]
        self._features = nn.functional.pad(features, (0, 1), value=1.0) * scales
        self._targets = (targets - 1 / targets.shape[1]) * scales
        self._is_dual = len(features) <= features.shape[1]
        self._matrix = self._features @ self._features.T if self._is_dual else self._features.T @ self._features
        self._matrix.diagonal().add_(penalty)

    def solve(self, is_held_out: Tensor | None = None) -> LinearHead:
        """Return the head that is fitted without the rows where `is_held_out`, `[N]`, is True."""
        if is_held_out is None:
            is_held_out = self._features.new_zeros(len(self._features), dtype=torch.bool)
        targets = self._targets * ~is_held_out[:, None]
        if self._is_dual:
            (rows,) = torch.where(~is_held_out)
            targets[rows] = _solve_positive_definite(self._matrix[rows][:, rows], targets[rows])
            coefficients = self._features.T @ targets
        else:
            held_out_features = self._features[is_held_out]
            gram = self._matrix - held_out_features.T @ held_out_features
            coefficients = _solve_positive_definite(gram, self._features.T @ targets)
        return LinearHead(coefficients[:-1].T, coefficients[-1])


def _solve_positive_definite(matrix: Tensor, right_side: Tensor) -> Tensor:
    return torch.cholesky_solve(right_side, torch.linalg.cholesky(matrix))
