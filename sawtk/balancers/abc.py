"""Auxiliary Balanced Classifier (Lee et al., 2021)."""

import torch
from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, Balancer
from sawtk.balancers.step import StepContext
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import Fraction
from sawtk.registry import BALANCERS
from sawtk.stats import confident, one_hot
from sawtk.structures import STRONG, DataInfo, View


@BALANCERS.register_module()
class ABC(Balancer):
    """Trains an auxiliary head, used at test time, on images sampled with the probability r_k = min n / n_k.

    The head computes its own soft pseudo-labels. For unlabeled images, the probability decays from 1 to r_k
    over the run.
    """

    claims = (DECIDES_TEST,)
    heads = ("abc",)

    def __init__(self, threshold: Fraction = 0.95, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.threshold = threshold

    def test_head(self) -> str:
        return "abc"

    def views(self) -> dict[str, View]:
        return {"strong": STRONG}

    def extra_loss(self, step: StepContext) -> Tensor:
        labeled_logits, strong_logits = step.compute_logits("abc")
        keep_probs = self.counts.amin() / self.counts
        probs = step.network.heads["abc"](step.weak_features).detach().softmax(1)
        labeled_mask = torch.bernoulli(keep_probs[step.labels])
        unlabeled_keep_probs = 1 - step.progress * (1 - keep_probs[probs.argmax(1)])
        unlabeled_mask = confident(probs, self.threshold) * torch.bernoulli(unlabeled_keep_probs)
        labeled_loss = soft_target_loss(labeled_logits, one_hot(step.labels, len(keep_probs)), labeled_mask)
        return labeled_loss + len(strong_logits) * soft_target_loss(strong_logits, probs, unlabeled_mask)
