"""MixUp and batch interleaving, for MixMatch and ReMixMatch."""

import itertools
from collections.abc import Sequence

import torch
from torch import Tensor


def apply_mixup(inputs: list[Tensor], targets: list[Tensor], alpha: float) -> tuple[Tensor, Tensor]:
    """Concatenate the batches, and interpolate each row with the row of a random permutation.

    The original row has the weight max(l, 1 - l), with one l ~ Beta(alpha, alpha) for all rows.
    Return the mixed inputs `[N, ...]` and targets `[N, K]`.
    """
    all_inputs = torch.cat(inputs).float()
    all_targets = torch.cat(targets)
    concentration = all_targets.new_full((2,), alpha)
    permuted_weight = torch.distributions.Dirichlet(concentration, validate_args=False).sample().amin()
    permutation = torch.rand_like(all_targets[:, 0]).argsort()
    mixed_inputs = all_inputs.lerp(all_inputs[permutation], permuted_weight)
    return mixed_inputs, all_targets.lerp(all_targets[permutation], permuted_weight)


def interleave_batches(batches: Sequence[Tensor]) -> list[Tensor]:
    """Swap slice i of the first batch with slice i of batch i, so that the first batch holds rows of all.

    Each batch keeps its size, and applying the function twice restores the input.
    """
    first_batch, *remaining_batches = batches
    row_count = min(map(len, batches))
    bounds = [row_count * index // len(batches) for index in range(1, len(batches) + 1)]
    first_slices = [first_batch[: bounds[0]]]
    swapped_batches = []
    for batch, (start, end) in zip(remaining_batches, itertools.pairwise(bounds), strict=True):
        first_slices.append(batch[start:end])
        swapped_batches.append(torch.cat([batch[:start], first_batch[start:end], batch[end:]]))
    return [torch.cat([*first_slices, first_batch[row_count:]]), *swapped_batches]
