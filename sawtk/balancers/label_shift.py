"""Self-training with a pool prior that is estimated once, before training on any pseudo-label."""

import torch
from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, HAS_STAGES, REMOVES_PRIOR, Balancer, Branch, LoopContext, Stage
from sawtk.balancers.step import StepContext
from sawtk.losses.soft_target import soft_target_loss
from sawtk.models import Network
from sawtk.options import NonNegative, OpenFraction
from sawtk.registry import BALANCERS
from sawtk.stats import EPSILON, normalize, one_hot
from sawtk.structures import Augmentation, DataInfo, View


def estimate_class_prior(confusion: Tensor, predicted_counts: Tensor) -> Tensor:
    """Return the maximum-likelihood class prior `[K]` for `predicted_counts` `[K]`, given `confusion[true, predicted]`.

    This is black-box shift estimation (Lipton et al., 2018), solved by expectation-maximization so that no entry
    is negative.
    """
    confusion_rates = normalize(confusion + 1e-3)
    predicted_prior = normalize(predicted_counts)
    prior = torch.full_like(predicted_prior, 1 / len(predicted_prior))
    for _ in range(500):
        prior = prior * (confusion_rates @ (predicted_prior / (prior @ confusion_rates).clamp(min=EPSILON)))
    return prior


@BALANCERS.register_module()
class LabelShift(Balancer):
    """Trains on the labeled images only, estimates the pool's prior Q, then self-trains.

    Q is estimated once, so wrong pseudo-labels cannot bias it. The labeled logits are shifted by τ log π and
    the strong view's by log Q. Pseudo-labels come from z_w - lean · log π + log Q.

    Args:
        share: The fraction of the steps that use only labeled images.
        tau: The scale τ of the labeled logit adjustment.
        lean: The pseudo-label bias towards classes with few labels. Without it, their pool images can be assigned
            to a similar class with many labels.
        correction: The test logits are reduced by `correction` times the logs of two class priors: that of the
            pseudo-labels, and that of all images. The network overfits a class with few images, so the logit of
            that class is too low on new images.
        labeled_view: The augmentation of the labeled images.
    """

    claims = (REMOVES_PRIOR, DECIDES_TEST, HAS_STAGES)
    needs = ("pool", "cross-entropy")
    pool_prior: Tensor
    trained_on: Tensor
    """`[K]`: the running class prior of the pseudo-labels that passed the mask."""

    def __init__(
        self,
        share: OpenFraction = 0.25,
        tau: NonNegative = 1.3,
        lean: NonNegative = 0.2,
        correction: NonNegative = 0.4,
        labeled_view: Augmentation = "strong",
        *,
        info: DataInfo,
    ) -> None:
        super().__init__(info=info)
        self.tau = tau
        self.rare_class_bias = lean
        self.correction = correction
        self.labeled_view = View("labeled", labeled_view)
        self.stages = (Stage("labels", share, (0, share), base=False), Stage("self-training", 1 - share, (share, 1)))
        self.register_buffer("pool_prior", info.uniform)
        self.register_buffer("trained_on", info.uniform)

    def views(self) -> dict[str, View]:
        return {"labeled": self.labeled_view}

    def extra_loss(self, step: StepContext) -> Tensor | float:
        if self.stage.base:
            return 0.0
        logits = step.network(step.batch["labeled"])
        targets = one_hot(step.labels, self.info.num_classes)
        return soft_target_loss(logits, targets, offset=self.offset(step, "labeled"))

    def before_stage(self, context: LoopContext) -> None:
        prior = estimate_class_prior(*context.count_predictions(context.teacher))
        # The uniform term keeps log Q finite for a rare class whose estimate is 0.
        self.pool_prior.copy_(0.97 * prior + 0.03 / len(prior))

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        return logits - self.rare_class_bias * self.log_prior + self.pool_prior.log()

    def offset(self, step: StepContext, branch: Branch) -> Tensor:
        return self.tau * self.log_prior if branch == "labeled" else self.pool_prior.log()

    def observe(self, step: StepContext) -> None:
        if self.stage.base:
            self.trained_on.lerp_(step.estimate_pseudo_label_prior(), step.rate(0.999))

    def test_offset(self, teacher: Network) -> Tensor:
        image_counts = self.counts + self.info.unlabeled_count * self.trained_on
        return -self.correction * (self.trained_on * normalize(image_counts)).log()
