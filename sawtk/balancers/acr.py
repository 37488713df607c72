"""Adaptive Consistency Regularizer, ACR (Wei and Gan, 2023)."""

import torch
from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, REMOVES_PRIOR, Balancer, LoopContext
from sawtk.balancers.step import StepContext
from sawtk.collectives import gather
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import Count, Fraction, NonNegative
from sawtk.registry import BALANCERS
from sawtk.stats import confident, normalize, one_hot, safe_log, to_hard_labels
from sawtk.structures import STRONG, DataInfo, View


@BALANCERS.register_module()
class ACR(Balancer):
    """Trains a balanced head, used at test time, and adapts the main head's logit adjustment to the pool.

    Pseudo-labels come from z_w - τ log π. At intervals τ = strength · softmax(d)_π, where d holds the
    symmetric KL divergences between the pool's estimated prior and three anchors: π, uniform and π reversed.

    Args:
        strength: The scale of the balanced head's logit adjustments, and the maximum of τ.
        threshold: The confidence threshold of the masks that ACR computes.
        start: The fraction of the run after which the pool's prior is estimated.
        updates: The number of updates of τ in the run.
    """

    claims = (DECIDES_TEST, REMOVES_PRIOR)
    needs = ("pool", "mask")
    heads = ("acr",)
    anchors: Tensor
    pool_prior: Tensor
    distances: Tensor
    """`[3]`: d, summed over the `steps` steps since the last update of τ."""
    steps: Tensor
    tau: Tensor

    def __init__(
        self,
        strength: NonNegative = 2.0,
        threshold: Fraction = 0.95,
        start: Fraction = 0.01,
        updates: Count = 500,
        *,
        info: DataInfo,
    ) -> None:
        super().__init__(info=info)
        self.strength = strength
        self.threshold = threshold
        self.start = start
        self.update_count = updates
        sorted_prior, order = info.prior.sort(stable=True)
        reversed_prior = torch.empty_like(sorted_prior).scatter_(0, order, sorted_prior.flip(0))
        self.register_buffer("anchors", torch.stack([info.prior, info.uniform, reversed_prior]), persistent=False)
        self.register_buffer("pool_prior", info.uniform)
        self.register_buffer("distances", torch.zeros(3))
        self.register_buffer("steps", torch.tensor(0))
        self.register_buffer("tau", torch.tensor(float(strength)))

    def test_head(self) -> str:
        return "acr"

    def views(self) -> dict[str, View]:
        return {"strong": STRONG}

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits - self.tau * self.log_prior

    def select(self, step: StepContext, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        return targets, mask.maximum(confident(step.raw_probs, self.threshold))

    def _predict_balanced_probs(self, step: StepContext) -> Tensor:
        return step.network.heads["acr"](step.weak_features).detach().softmax(1)

    def extra_loss(self, step: StepContext) -> Tensor:
        labeled_logits, strong_logits = step.compute_logits("acr")
        adjusted_probs = (step.weak_logits - self.strength * self.log_prior).softmax(1)
        balanced_probs = self._predict_balanced_probs(step)
        mask = confident(adjusted_probs, self.threshold).maximum(confident(balanced_probs, self.threshold))
        targets = one_hot(step.labels, self.info.num_classes)
        labeled_loss = soft_target_loss(labeled_logits, targets, offset=self.strength * self.log_prior)
        return labeled_loss + soft_target_loss(strong_logits, to_hard_labels(adjusted_probs), mask)

    def observe(self, step: StepContext) -> None:
        probs = self._predict_balanced_probs(step)
        has_started = step.progress >= self.start
        count_mask = confident(probs, self.threshold) * (step.indices < self.info.unlabeled_count)
        counts = gather(to_hard_labels(probs) * count_mask[:, None]).sum(0)
        self.pool_prior.lerp_(normalize(counts), step.rate(0.99) * (has_started & (counts.sum() > 0)))
        kl_terms = (self.anchors - self.pool_prior) * (self.anchors.log() - safe_log(self.pool_prior))
        self.distances += has_started * kl_terms.sum(1) / 2
        self.steps += has_started

    def after_step(self, context: LoopContext) -> None:
        if context.is_due(self.update_count) and self.steps:
            self.tau.copy_(self.strength * (self.distances / self.steps).softmax(0)[0])
            self.distances.zero_()
            self.steps.zero_()
