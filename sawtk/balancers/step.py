"""The context of one training step: its batch, and the values computed from it so far."""

from typing import NamedTuple

import torch
from torch import Tensor

from sawtk.collectives import gather
from sawtk.errors import SawtkError
from sawtk.models import Network
from sawtk.stats import normalize
from sawtk.structures import Batch


class PseudoLabels(NamedTuple):
    """The results of a step's pseudo-labeling, without gradient. A field is None until it is computed."""

    weak_features: Tensor
    """`[U, D]`: the features of the weak view."""
    weak_logits: Tensor
    """`[U, K]`: the main head's logits, before any balancer's `refine`."""
    raw_probs: Tensor
    """`[U, K]`: softmax(weak_logits)."""
    probs: Tensor | None = None
    """`[U, K]`: the probabilities after every balancer's `refine`."""
    targets: Tensor | None = None
    """`[U, K]`: the targets after every balancer's `select`."""
    mask: Tensor | None = None
    """`[U]`: the float weight of each image after every balancer's `select`."""


class StepContext:
    """The state that an algorithm and its balancers share in one step, so that each view is forwarded once.

    Each field of `pseudo_labels` is also a property, which raises an error until that field is computed.

    Args:
        network: The live network.
        teacher: The EMA of `network`.
        progress: The scalar that schedules depend on, from 0 to 1.
        stage_length: The number of steps in the current stage, as a scalar.
        consistency_views: The names of the views that `compute_logits` forwards with the labeled view.
    """

    def __init__(
        self,
        batch: Batch,
        network: Network,
        teacher: Network,
        progress: Tensor,
        stage_length: Tensor,
        consistency_views: tuple[str, ...] = (),
    ) -> None:
        self.batch = batch
        self.network = network
        self.teacher = teacher
        self.progress = progress
        self.stage_length = stage_length
        self.consistency_views = consistency_views
        self.pseudo_labels: PseudoLabels | None = None
        self._features: dict[str, Tensor] = {}

    @property
    def labels(self) -> Tensor:
        """`[B]`: the labels of the labeled stream."""
        return self.batch["labels"]

    @property
    def indices(self) -> Tensor:
        """`[U]`: the pool indices of the unlabeled stream."""
        return self.batch["indices"]

    @property
    def weak_features(self) -> Tensor:
        return self._get_pseudo_label_field("weak_features", "refine")

    @property
    def weak_logits(self) -> Tensor:
        return self._get_pseudo_label_field("weak_logits", "refine")

    @property
    def raw_probs(self) -> Tensor:
        return self._get_pseudo_label_field("raw_probs", "refine")

    @property
    def probs(self) -> Tensor:
        return self._get_pseudo_label_field("probs", "select")

    @property
    def targets(self) -> Tensor:
        return self._get_pseudo_label_field("targets", "offset")

    @property
    def mask(self) -> Tensor:
        return self._get_pseudo_label_field("mask", "offset")

    def _get_pseudo_label_field(self, name: str, first_reader: str) -> Tensor:
        """Return a field that is set before `first_reader`, the earliest `Balancer` method that may read it."""
        value = None if self.pseudo_labels is None else getattr(self.pseudo_labels, name)
        if value is None:
            raise SawtkError(
                f"step.{name} is not computed yet. Read it in a balancer's {first_reader}() or later, in a stage where "
                "the base algorithm calls predict_weak_probs() and then select_targets()."
            )
        return value

    def rate(self, momentum: float) -> Tensor:
        """Return the weight of a new value in a running mean.

        It is 1 - momentum, raised in a short stage so that the mean's time constant is at most a fiftieth of
        the stage, or ten steps.
        """
        return (50 / self.stage_length).clamp(max=0.1).clamp(min=1 - momentum)

    def estimate_pseudo_label_prior(self) -> Tensor:
        """Return the class prior `[K]` of the masked targets, over all processes.

        Each class has a pseudo-count of 0.1, so that a class without pseudo-labels keeps a positive prior.
        """
        return normalize(gather(self.targets * self.mask[:, None]).sum(0) + 0.1)

    def encode_inputs(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """Return the live encoder's features of each of `inputs`, forwarded as one batch."""
        return self.network.encoder(torch.cat(inputs)).split([len(batch) for batch in inputs])

    def compute_features(self, *view_names: str) -> list[Tensor]:
        """Return the live features `[N, D]` of each view. Views that are not cached yet are forwarded as one batch."""
        if missing_names := [name for name in view_names if name not in self._features]:
            self._features.update(
                zip(missing_names, self.encode_inputs(*(self.batch[name] for name in missing_names)), strict=True)
            )
        return [self._features[name] for name in view_names]

    def compute_logits(self, head: str = "main") -> tuple[Tensor, Tensor]:
        """Return the logits of `head` for the labeled view `[B, K]` and the consistency views `[V, U, K]`."""
        if not self.consistency_views:
            raise SawtkError(
                f"step.compute_logits() needs a consistency view, but there is none among {list(self.batch)}. "
                'Declare {"strong": STRONG} in views(), or list a view in consistency_views.'
            )
        labeled_features, *consistency_features = self.compute_features("labeled", *self.consistency_views)
        return self.network.heads[head](labeled_features), self.network.heads[head](torch.stack(consistency_features))
