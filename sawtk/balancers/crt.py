"""Classifier re-training (Kang et al., 2020)."""

from torch import Tensor

from sawtk.balancers.base import DECIDES_TEST, HAS_STAGES, Balancer, LoopContext, Stage
from sawtk.balancers.step import StepContext
from sawtk.losses.soft_target import soft_target_loss
from sawtk.options import OpenFraction
from sawtk.registry import BALANCERS
from sawtk.stats import one_hot
from sawtk.structures import DataInfo, View


@BALANCERS.register_module()
class CRT(Balancer):
    """Trains only a new head in the last stage, on class-balanced batches of EMA features.

    Args:
        share: The fraction of the run that the last stage takes.
    """

    claims = (DECIDES_TEST, HAS_STAGES)
    needs = ()
    heads = ("crt",)

    def __init__(self, share: OpenFraction = 0.1, *, info: DataInfo) -> None:
        super().__init__(info=info)
        self.stages = (Stage("features", 1 - share), Stage("classifier", share, base=False))

    def test_head(self) -> str | None:
        return None if self.stage.base else "crt"

    def views(self) -> dict[str, View]:
        return {} if self.stage.base else {"balanced": View("balanced", "weak")}

    def before_stage(self, context: LoopContext) -> None:
        context.network.load_state_dict(context.teacher.state_dict())

    def extra_loss(self, step: StepContext) -> Tensor | float:
        if self.stage.base:
            return 0.0
        logits = step.network.heads["crt"](step.teacher.encoder(step.batch["balanced"]))
        return soft_target_loss(logits, one_hot(step.batch["balanced_labels"], self.info.num_classes))
