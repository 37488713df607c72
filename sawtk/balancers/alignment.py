"""Distribution alignment (Berthelot et al., 2020), for ReMixMatch and CReST+."""

import torch
from torch import Tensor, nn

from sawtk.collectives import gather
from sawtk.stats import EPSILON, normalize


class Alignment(nn.Module):
    """p ← norm(p · target / p̄), with p̄ the mean prediction of the last `window` batches."""

    recent: Tensor
    """`[window, K]`: the mean probabilities of the latest batches, newest first."""

    def __init__(self, num_classes: int, window: int = 128) -> None:
        super().__init__()
        self.register_buffer("recent", torch.zeros(window, num_classes))

    def forward(self, probs: Tensor, target_prior: Tensor) -> Tensor:
        self.recent.copy_(torch.cat([gather(probs).mean(0, keepdim=True), self.recent[:-1]]))
        return normalize(probs * target_prior / normalize(self.recent.sum(0)).clamp(min=EPSILON))
