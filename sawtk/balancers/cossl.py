"""Co-learning of representation and classifier, CoSSL (Fan et al., 2022)."""

import torch
from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, HAS_STAGES, REPLACES_PSEUDO_LABELS, Balancer, LoopContext, Stage
from sawtk.balancers.step import StepContext
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import Fraction, OpenFraction
from sawtk.registry import BALANCERS
from sawtk.stats import one_hot
from sawtk.structures import DataInfo, View


@BALANCERS.register_module()
class CoSSL(Balancer):
    """Trains a second head on class-balanced EMA features. In the last stage, that head computes the pseudo-labels.

    With the probability 1 - n_y / max n, a labeled feature is blended with a pool image's and keeps its label.
    The head is initialized from the main head, because it uses the run's learning rate, which may have decayed.

    Args:
        start: The fraction of the base algorithm's steps that precede the second head's training.
        warmup: The length of the stage that trains only that head, relative to the base algorithm's steps.
        least_share: The minimum weight of the labeled feature in a blend.
    """

    claims = (DECIDES_TEST, HAS_STAGES, REPLACES_PSEUDO_LABELS)
    heads = ("cossl",)

    def __init__(
        self, start: OpenFraction = 0.8, warmup: OpenFraction = 0.02, least_share: Fraction = 0.6, *, info: DataInfo
    ) -> None:
        super().__init__(info=info)
        self.min_labeled_weight = least_share
        self.stages = (
            Stage("base", start, (0, start)),
            Stage("head", warmup, (start, start), base=False),
            Stage("co-learning", 1 - start, (start, 1)),
        )

    def test_head(self) -> str | None:
        return None if self.stage.name == "base" else "cossl"

    def views(self) -> dict[str, View]:
        head_views = {"balanced": View("balanced", "strong"), "other": View("other", "strong")}
        return {} if self.stage.name == "base" else head_views

    def before_stage(self, context: LoopContext) -> None:
        if not self.stage.base:
            heads = context.teacher.heads
            heads["cossl"].load_state_dict(heads["main"].state_dict())
            context.network.load_state_dict(context.teacher.state_dict())

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        if self.stage.name == "base":
            return logits
        return step.network.heads["cossl"](step.teacher.encoder(step.batch["weak"]))

    def extra_loss(self, step: StepContext) -> Tensor | float:
        if self.stage.name == "base":
            return 0.0
        labels = step.batch["balanced_labels"]
        inputs = torch.cat([step.batch["balanced"], step.batch["other"]])
        labeled_features, pool_features = step.teacher.encoder(inputs).chunk(2)
        blend_mask = torch.bernoulli(1 - self.counts[labels] / self.counts.amax())
        pool_weights = blend_mask * torch.rand_like(blend_mask) * (1 - self.min_labeled_weight)
        logits = step.network.heads["cossl"](labeled_features.lerp(pool_features, pool_weights[:, None]))
        return soft_target_loss(logits, one_hot(labels, self.info.num_classes))
