"""Tensor functions for algorithms and balancers. All have static shapes and read nothing on the host."""

import torch
from torch import Tensor

from sawtk.collectives import gather

EPSILON = 1e-12


def normalize(values: Tensor) -> Tensor:
    """Scale the last dimension to sum to 1. A row of zeros is unchanged."""
    return values / values.sum(-1, keepdim=True).clamp(min=EPSILON)


def safe_log(probs: Tensor) -> Tensor:
    """Return log(max(probs, EPSILON))."""
    return probs.clamp(min=EPSILON).log()


def sharpen(probs: Tensor, temperature: float | Tensor) -> Tensor:
    """Return norm(probs^(1 / temperature)) over the last dimension."""
    return (safe_log(probs) / temperature).softmax(-1)


def one_hot(labels: Tensor, num_classes: int) -> Tensor:
    """Return float one-hot rows `[N, K]` for `labels` `[N]`. A label of -1 gives a row of zeros."""
    return (labels[:, None] == torch.arange(num_classes, device=labels.device)).float()


def to_hard_labels(probs: Tensor) -> Tensor:
    """Return one-hot rows `[N, K]` of the argmax of `probs` `[N, K]`."""
    return one_hot(probs.argmax(1), probs.shape[1])


def confident(probs: Tensor, threshold: float | Tensor) -> Tensor:
    """Return a float mask `[N]`: 1 where the maximum of `probs` `[N, K]` is at least `threshold`, a scalar or `[N]`."""
    return (probs.amax(1) >= threshold).float()


def count_labels(labels: Tensor, num_classes: int) -> Tensor:
    """Return the float count `[K]` of each class in `labels` `[N]`, ignoring labels of -1."""
    counts = labels.new_zeros(num_classes + 1).scatter_add_(0, labels + 1, torch.ones_like(labels))
    return counts[1:].float()


def compute_ramp(progress: Tensor, until: float) -> Tensor:
    """Return min(progress / until, 1), or 1 if `until` is 0."""
    return (progress / until).clamp(max=1) if until else torch.ones_like(progress)


def find_first_occurrences(indices: Tensor) -> Tensor:
    """Return, for each entry of `indices` `[N]`, the position of the first entry with the same value."""
    return (indices[:, None] == indices).byte().argmax(1)


def scatter_rows(table: Tensor, indices: Tensor, values: Tensor) -> None:
    """Set `table[indices] = values` for the global batch, so that `table` is identical on all processes."""
    indices, values = gather(indices), gather(values)
    # An image can occur twice in a batch. Both occurrences write the first value, so the result is deterministic.
    table[indices] = values[find_first_occurrences(indices)]


def rank_within_class(labels: Tensor, confidence: Tensor, num_classes: int) -> Tensor:
    """Return each image's rank `[N]` by descending `confidence` among the images with its label, starting at 0."""
    order = confidence.argsort(descending=True, stable=True)
    order = order[labels[order].argsort(stable=True)]
    counts = count_labels(labels, num_classes).long()
    ranks = torch.arange(len(labels), device=labels.device) - (counts.cumsum(0) - counts)[labels[order]]
    return torch.empty_like(ranks).scatter_(0, order, ranks)
