"""FlexMatch (Zhang et al., 2021)."""

from typing import Any

import torch
from torch import Tensor

from sawtk.algorithms.fixmatch import FixMatch
from sawtk.balancers import StepContext
from sawtk.balancers.base import SETS_MASK
from sawtk.collectives import gather
from sawtk.registry import ALGORITHMS
from sawtk.stats import confident, find_first_occurrences, to_hard_labels


@ALGORITHMS.register_module()
class FlexMatch(FixMatch):
    """FixMatch with the threshold τ · b / (2 - b) for each class.

    b is the number of pool images whose latest confident label is that class, divided by the largest such count
    or by the number of images without a confident label, whichever is greater.
    """

    claims = (SETS_MASK,)
    learned: Tensor
    """`[M]`: the latest confident label of each pool image, or -1."""
    counts: Tensor
    """`[K + 1]`: the histogram of `learned`, with -1 first. It is updated incrementally, in O(batch size)."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register_buffer("learned", torch.full((self.info.pool_size,), -1))
        self.register_buffer("counts", torch.tensor([self.info.pool_size] + [0] * self.info.num_classes))

    def compute_targets(self, step: StepContext, probs: Tensor) -> tuple[Tensor, Tensor]:
        relative_counts = self.counts[1:] / self.counts.amax()
        mask = confident(probs, (self.threshold * relative_counts / (2 - relative_counts))[probs.argmax(1)])
        self._update_confident_labels(gather(step.indices), gather(probs))
        return to_hard_labels(probs), mask

    def _update_confident_labels(self, indices: Tensor, probs: Tensor) -> None:
        first_positions = find_first_occurrences(indices)
        confidence, labels = probs[first_positions].max(1)
        old_labels = self.learned[indices]
        new_labels = torch.where(confidence >= self.threshold, labels, old_labels)
        # An image can occur twice in a batch, and only its first occurrence is counted.
        increments = (first_positions == torch.arange(len(first_positions), device=first_positions.device)).long()
        self.counts.scatter_add_(0, old_labels + 1, -increments).scatter_add_(0, new_labels + 1, increments)
        self.learned[indices] = new_labels
