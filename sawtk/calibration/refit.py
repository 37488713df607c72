"""Fits the scale and bias that turn a classifier's logits into balanced logits, on new labeled images."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

FOLD_COUNT = 10
_ITERATION_COUNT = 50


class LogitMap(NamedTuple):
    """The map `scale * logits + bias`."""

    scale: float
    bias: Tensor

    def apply(self, logits: Tensor) -> Tensor:
        return self.scale * logits + self.bias


def fit_logit_map(logits: Tensor, labels: Tensor, initial_map: LogitMap, deviation: float) -> LogitMap:
    """Return the map of `logits` `[N, K]` with the lowest balanced cross-entropy, regularized toward `initial_map`.

    The changes of the log scale and of each bias have a Gaussian prior with the standard `deviation`, so few images
    change little. Classes without images are left out of the softmax, since their biases would fall without limit.
    """
    present_classes, labels, counts = labels.unique(return_inverse=True, return_counts=True)
    if len(present_classes) < 2:
        return initial_map
    logits = initial_map.apply(logits)[:, present_classes].double()
    # Each class weighs as the harmonic mean of the counts, so the weights sum to the effective sample size.
    weights = 1 / counts[labels].double() / (1 / counts.double()).mean()
    changes = logits.new_zeros(1 + len(present_classes), requires_grad=True)
    optimizer = torch.optim.LBFGS([changes], max_iter=_ITERATION_COUNT, line_search_fn="strong_wolfe")

    def compute_loss() -> Tensor:
        optimizer.zero_grad()
        losses = nn.functional.cross_entropy(
            changes[0].exp() * logits + changes[1:], labels, reduction="none", label_smoothing=1 / (len(labels) + 1)
        )
        loss = (losses @ weights + changes.square().sum() / (2 * deviation**2)) / weights.sum()
        loss.backward()
        return loss

    optimizer.step(compute_loss)
    factor, bias_changes = float(changes.detach()[0].exp()), changes.detach()[1:].float()
    return LogitMap(factor * initial_map.scale, (factor * initial_map.bias).index_add(0, present_classes, bias_changes))


def cross_fit_logits(
    logits: Tensor, labels: Tensor, group_ids: Tensor, initial_map: LogitMap, deviation: float
) -> Tensor:
    """Return balanced logits `[N, K]`, each from a map that was fitted without the image's group.

    Thresholds that were chosen on the images of the fit itself would be optimistic.
    """
    unique_ids, group_indices = group_ids.unique(return_inverse=True)
    group_labels = labels.new_zeros(len(unique_ids)).scatter_reduce(0, group_indices, labels, "amax")
    folds = (group_labels.argsort(stable=True).argsort() % FOLD_COUNT)[group_indices]  # Stratified by class.
    balanced_logits = torch.empty_like(logits)
    for fold in folds.unique():
        is_scored = folds == fold
        logit_map = fit_logit_map(logits[~is_scored], labels[~is_scored], initial_map, deviation)
        balanced_logits[is_scored] = logit_map.apply(logits[is_scored])
    return balanced_logits
