"""Applies a class prior and thresholds to calibrated probabilities."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from sawtk.stats import normalize

ABSTAIN = -1
"""The label of an image whose confidence is below the threshold."""


class Decisions(NamedTuple):
    """A model's outputs for N images.

    Attributes:
        probabilities: `[N, K]`, given that the image is of one of the K classes.
        confidence: `[N]`, the probability that the selected class is correct, also where the model abstains.
        unknown_score: `[N]`, the probability that the image is of none of the classes.
        label: `[N]`, the index of the selected class, or `ABSTAIN`.
    """

    probabilities: Tensor
    confidence: Tensor
    unknown_score: Tensor
    label: Tensor


def concatenate_decisions(batches: Sequence[Decisions]) -> Decisions:
    return Decisions(*(torch.cat(tensors) for tensors in zip(*batches, strict=True)))


class Thresholds(NamedTuple):
    """An operating point.

    Attributes:
        recall: `[K]`. A class is selected wherever its probability is at least this value, which is infinite for a
            class without a recall target. Of several such classes, the most probable one is selected.
        confidence: `[K]`. Elsewhere the most probable class is selected, if the confidence is at least its value.
    """

    recall: Tensor
    confidence: Tensor


class DecisionRule(nn.Module):
    """Maps probabilities `[N, K]` under a uniform prior, and unknown scores `[N]`, to `Decisions`.

    Args:
        prior: The class fractions `[K]` that the resulting probabilities assume. None leaves them unchanged.
    """

    prior: Tensor | None
    recall_thresholds: Tensor | None
    confidence_thresholds: Tensor | None

    def __init__(self, prior: Tensor | None = None, thresholds: Thresholds | None = None) -> None:
        super().__init__()
        self.register_buffer("prior", prior)
        self.register_buffer("recall_thresholds", thresholds.recall if thresholds else None)
        self.register_buffer("confidence_thresholds", thresholds.confidence if thresholds else None)

    def get_thresholds(self) -> Thresholds | None:
        if self.recall_thresholds is None or self.confidence_thresholds is None:
            return None
        return Thresholds(self.recall_thresholds, self.confidence_thresholds)

    def forward(self, probabilities: Tensor, unknown_score: Tensor) -> Decisions:
        if self.prior is not None:
            probabilities = normalize(probabilities * self.prior)
        bonus = torch.zeros_like(probabilities)
        if self.recall_thresholds is not None:
            bonus = 2 * (probabilities >= self.recall_thresholds).float()
        priority, label = (probabilities + bonus).max(1)
        confidence = probabilities.gather(1, label[:, None])[:, 0] * (1 - unknown_score)
        if self.confidence_thresholds is not None:
            label = torch.where((priority >= 2) | (confidence >= self.confidence_thresholds[label]), label, ABSTAIN)
        return Decisions(probabilities, confidence, unknown_score, label)
