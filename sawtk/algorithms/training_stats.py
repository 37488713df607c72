"""Training statistics for SAW and the log, accumulated on the device."""

import torch
from torch import Tensor, nn

from sawtk.balancers import StepContext
from sawtk.collectives import all_reduce_mean
from sawtk.losses.terms import Losses, sum_terms
from sawtk.stats import scatter_rows


class TrainingStats(nn.Module):
    """Loss sums over the current epoch, and the latest pseudo-labels of each pool image."""

    METRIC_NAMES = ("loss_labeled", "loss_unlabeled", "loss_other", "mask_rate")
    sums: Tensor
    """The sum of each metric over the epoch's steps."""
    steps: Tensor
    """The number of steps in `sums`."""
    table: Tensor
    """`[M, 2]`: the argmax of `raw_probs`, and that of `targets` if the mask is at least 0.5. -1 means no label."""

    def __init__(self, pool_size: int) -> None:
        super().__init__()
        self.register_buffer("sums", torch.zeros(len(self.METRIC_NAMES), dtype=torch.float64))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("table", torch.full((pool_size, 2), -1))

    def add_step(self, losses: Losses, step: StepContext, pseudo_labeled: bool) -> None:
        """Accumulate one step. If `pseudo_labeled`, also store its mask rate and its pseudo-labels."""
        zero = step.progress * 0
        mask_rate = step.mask.mean() if pseudo_labeled else zero
        metrics = (losses.labeled, losses.unlabeled, sum_terms(losses.other), mask_rate)
        self.sums += all_reduce_mean(torch.stack([zero + value for value in metrics]))
        self.steps += 1
        if pseudo_labeled:
            target_labels = torch.where(step.mask >= 0.5, step.targets.argmax(1), -1)
            scatter_rows(self.table, step.indices, torch.stack([step.raw_probs.argmax(1), target_labels], 1))

    def get_means(self) -> dict[str, float]:
        """Return each metric's mean over the epoch's completed steps. This synchronizes with the device."""
        means = dict(zip(self.METRIC_NAMES, (self.sums / self.steps.clamp(min=1)).tolist(), strict=True))
        return {"loss": sum(means[name] for name in self.METRIC_NAMES[:3]), **means}

    def reset_epoch(self) -> None:
        self.sums.zero_()
        self.steps.zero_()
