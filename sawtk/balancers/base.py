"""The base class of imbalance methods, and the types of its interface."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from torch import Tensor, nn

from sawtk.balancers.step import StepContext
from sawtk.losses.terms import LossTerms
from sawtk.models import HeadSpec, Network
from sawtk.structures import DataInfo, Predictions, View

Branch = Literal["labeled", "unlabeled"]

# Identifiers for `claims`: roles that at most one balancer or the base algorithm may have in a run.
REMOVES_PRIOR = "removes_prior"
DECIDES_TEST = "decides_test"
SETS_MASK = "sets_mask"
SOFTENS_TARGETS = "softens_targets"
REPLACES_PSEUDO_LABELS = "replaces_pseudo_labels"
HAS_STAGES = "has_stages"


@dataclass(frozen=True)
class Stage:
    """A consecutive range of steps, with its own optimizer state and its own sampling order."""

    name: str = "main"
    share: float = 1.0
    """The number of steps, as a weight: `share` over the sum of all stages' shares is the fraction of the run."""
    span: tuple[float, float] = (0.0, 1.0)
    """The values of `progress` at the start and at the end. Schedules are functions of `progress`."""
    base: bool = True
    """If False, the loss is only the `extra_loss` of the balancer that declares the stage."""
    restart: bool = False
    """If True, reinitialize all state except that of the balancer that declares the stage."""


@dataclass(frozen=True)
class LoopContext:
    """The argument of the methods that run between steps, where tensors may be read on the host."""

    steps_done: int
    total_steps: int
    progress: float
    network: Network
    teacher: Network
    """The EMA of `network`."""
    predict_pool: Callable[[], Predictions]
    """Returns the EMA network's predictions for the pool. Calls between the same two steps share one pass."""
    count_predictions: Callable[[nn.Module], tuple[Tensor, Tensor]]
    """Returns a model's confusion counts `[true, predicted]` on the labeled images, and its pool counts `[K]`."""

    def is_due(self, count: int) -> bool:
        """Return True at about `count` evenly spaced steps of the run, which are at least five steps apart."""
        return self.steps_done % max(self.total_steps // count, 5) == 0


class Balancer(nn.Module):
    """The base class of BALANCERS entries. A subclass overrides any of the methods, and keeps all state in buffers.

    The methods that take a `StepContext` run inside the step: they must use static shapes, read nothing on
    the host and update buffers in place. Statistics must go through `collectives.gather`, so that they are
    identical on all processes.
    """

    claims: tuple[str, ...] = ()
    """Exclusive roles: the constants of this module, or any custom string."""
    needs: tuple[Literal["pool", "mask", "pixels", "cross-entropy"], ...] = ("pool",)
    """The capabilities that the base algorithm must have, and `pixels` if cached features do not suffice."""
    heads: tuple[HeadSpec | str, ...] = ()
    """Additional linear heads of the network and its EMA. A string is the name of a classification head."""
    consistency_views: tuple[str, ...] = ("strong",)
    """The names in `views()` that join the base algorithm's consistency views, and therefore its unlabeled loss."""
    stages: tuple[Stage, ...] = ()
    counts: Tensor
    """`[K]`: the labeled class counts, on the device."""
    log_prior: Tensor
    """`[K]`: log π, on the device."""

    def __init__(self, *, info: DataInfo) -> None:
        super().__init__()
        self.info = info
        self.stage = Stage()
        self.register_buffer("counts", info.counts, persistent=False)
        self.register_buffer("log_prior", info.prior.log(), persistent=False)

    def init_feature_buffers(self, num_features: int) -> None:
        """Register the buffers whose shape depends on the encoder's `num_features`."""

    def views(self) -> dict[str, View]:
        """Return the views that the balancer reads in the current stage, including any that the algorithm declares."""
        return {}

    # Inside a step, in the order of the calls.

    def refine(self, step: StepContext, logits: Tensor) -> Tensor:
        """Return the adjusted logits `[U, K]` of the weak view, from which the algorithm computes the pseudo-labels."""
        return logits

    def select(self, step: StepContext, targets: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Return the adjusted targets `[U, K]` and float mask `[U]`."""
        return targets, mask

    def offset(self, step: StepContext, branch: Branch) -> Tensor | float:
        """Return the term `[K]` that is added to the logits in the loss of `branch`."""
        return 0.0

    def class_weights(self, step: StepContext, branch: Branch) -> Tensor | float:
        """Return the factors `[K]` that multiply the class weights in the loss of `branch`."""
        return 1.0

    def extra_loss(self, step: StepContext) -> LossTerms:
        """Return a scalar to add to the step's loss, or a dict of named scalars."""
        return 0.0

    def observe(self, step: StepContext) -> None:
        """Update statistics after the step's losses are computed. Gradients are disabled."""

    # Between steps.

    def after_step(self, context: LoopContext) -> None:
        """Run after each step. `context.is_due` selects steps at an interval."""

    def after_epoch(self, context: LoopContext) -> None:
        """Run after each epoch, before the hooks and the evaluation."""

    def before_stage(self, context: LoopContext) -> None:
        """Run when `self.stage` begins, before any restart. It is not called for the first stage."""

    def promoted(self) -> Tensor | None:
        """Return the label `[M]` of each pool image that joins the labeled stream in this stage, and -1 elsewhere."""
        return None

    # At test time.

    def test_head(self) -> str | None:
        """Return the name of the head to evaluate and deploy in the current stage, or None for the main head."""
        return None

    def test_offset(self, teacher: Network) -> Tensor | float:
        """Return the term `[K]` that is added to the logits in evaluation, prediction and export."""
        return 0.0
