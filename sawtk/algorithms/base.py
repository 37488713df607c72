"""The base class of algorithms: the networks, the balancers and the class-weighted loss."""

from typing import Any, Literal, cast

import torch
from torch import Tensor, nn

from sawtk.algorithms.compatibility import check_compatibility, check_tuple_attributes
from sawtk.algorithms.training_stats import TrainingStats
from sawtk.balancers import Balancer, Branch, PseudoLabels, Stage, StepContext
from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.losses.soft_target import soft_target_loss
from sawtk.losses.terms import Losses, prefix_terms, sum_terms
from sawtk.models import EMA, Classifier, EMAOptions, Encoder, HeadSpec, Network
from sawtk.options import to_dataclass
from sawtk.registry import ADAPTERS, BALANCERS
from sawtk.stats import normalize, one_hot
from sawtk.structures import STRONG, Batch, DataInfo, View


class Algorithm(nn.Module):
    """The base class of ALGORITHMS entries. A subclass declares `base_views` and implements `loss`.

    Args:
        backbone: The config of a BACKBONES entry.
        frozen: Train only the heads.
        ema: An `EMAOptions`, as a dict.
        balancers: The configs of BALANCERS entries, under arbitrary names. They are applied in this order.
        weigh_pseudo_labels: Multiply the weak view's probabilities by the unlabeled class weights,
            as the SAW authors do on STL-10.
        head_init: `default` is PyTorch's initialization of a linear layer, or zeros on a frozen backbone.
            `xavier_normal` samples Xavier-normal weights and sets the bias to zero.
        adapter: The config of an ADAPTERS entry, which trains only a part of the backbone.
        encoder: An existing encoder to use instead of `backbone`, such as the one that computed cached features.
    """

    capabilities: tuple[str, ...] = ("pool", "cross-entropy")
    """The entries of a balancer's `needs` that the unlabeled loss provides: `pool`, `mask` and `cross-entropy`."""
    claims: tuple[str, ...] = ()
    """The exclusive roles of the algorithm. A balancer with one of them in its `claims` is rejected."""
    needs: tuple[Literal["pixels"], ...] = ()
    """`pixels` if cached features do not suffice."""
    heads: tuple[HeadSpec | str, ...] = ()
    """Additional linear heads of the network and its EMA, as in `Balancer.heads`."""
    base_views: dict[str, View]
    """The views that `loss` reads, by name."""
    consistency_views: tuple[str, ...] | None = None
    """The base views that `step.compute_logits` forwards with the labeled view. None selects those that are STRONG."""
    progress: Tensor
    stage_length: Tensor
    labeled_weights: Tensor
    """`[K]`: the class weights of the labeled loss, which `SAWHook` sets."""
    unlabeled_weights: Tensor
    """`[K]`: the class weights of the unlabeled loss, which `SAWHook` sets."""

    def __init__(
        self,
        backbone: dict,
        frozen: bool = False,
        ema: EMAOptions | None = None,
        balancers: dict | None = None,
        weigh_pseudo_labels: bool = False,
        head_init: Literal["default", "xavier_normal"] = "default",
        adapter: dict | None = None,
        *,
        info: DataInfo,
        encoder: Encoder | None = None,
    ) -> None:
        super().__init__()
        if frozen and adapter:
            raise SawtkError(
                f"model.frozen=True trains only the heads, but model.adapter={adapter} trains the backbone. "
                "Set model.frozen=False, or model.adapter=None."
            )
        self.info = info
        self.weigh_pseudo_labels = weigh_pseudo_labels
        self.head_init = head_init
        check_compatibility(self)  # A balancer's constructor may assume the data that the algorithm needs.
        self.balancers = _build_balancers(balancers or {}, info)
        check_compatibility(self, list(self.balancers.values()))
        self.stages = self.stage_owner.stages if self.stage_owner else (Stage(),)
        encoder = encoder or Encoder(backbone, info.image_size, info.mean, info.std, frozen)
        if adapter:
            encoder.attach_adapter(ADAPTERS.build(adapter))
        balancer_heads = [head for balancer in self.balancers.values() for head in balancer.heads]
        self.network = Network(encoder, info.num_classes, [*self.heads, *balancer_heads])
        for stage in reversed(self.stages):  # Every stage is checked before training, and the first one stays set.
            self.set_stage(stage)
            self._merge_balancer_views()
            self._check_test_head_width()
        for head in self.network.heads.values():
            self.init_head(cast(nn.Linear, head))
        for balancer in self.balancers.values():
            balancer.init_feature_buffers(encoder.num_features)
        self.ema = EMA(self.network, to_dataclass(EMAOptions, ema))
        self.tally = TrainingStats(info.pool_size)
        self.register_buffer("progress", torch.tensor(0.0), persistent=False)
        self.register_buffer("stage_length", torch.tensor(1e9), persistent=False)
        self.register_buffer("labeled_weights", torch.ones(info.num_classes))
        self.register_buffer("unlabeled_weights", torch.ones(info.num_classes))

    def _check_test_head_width(self) -> None:
        for name, head in self.network.heads.items():
            if name == self.test_head and head.out_features != self.info.num_classes:
                raise SawtkError(
                    f"The test head {name!r} has out_features={head.out_features}, expected {self.info.num_classes}, "
                    "the number of classes. Return a classification head from test_head()."
                )

    def init_head(self, head: nn.Linear) -> None:
        """Apply `head_init` to a newly built head."""
        if self.head_init == "xavier_normal":
            nn.init.xavier_normal_(head.weight)
            nn.init.zeros_(head.bias)

    def loss(self, step: StepContext) -> Losses:
        """Return the base algorithm's loss terms. With a pool, call `predict_weak_probs`, then `select_targets`."""
        raise NotImplementedError

    # Building blocks for `loss`.

    @torch.no_grad()
    def predict_weak_probs(
        self,
        step: StepContext,
        features: Tensor | None = None,
        logits: Tensor | None = None,
        network: Network | None = None,
    ) -> Tensor:
        """Return the weak view's class probabilities `[U, K]`, after each balancer's `refine`.

        Args:
            features: The weak view's features `[U, D]`. The default is a forward pass of `network`.
            logits: The weak view's logits `[U, K]`. The default is the main head's output for `features`.
            network: The default is the live network, in train mode.
        """
        network = network or self.network
        features = network.encoder(step.batch["weak"]) if features is None else features.detach()
        logits = network.heads["main"](features) if logits is None else logits.detach()
        step.pseudo_labels = PseudoLabels(features, logits, logits.softmax(1))
        for balancer in self.active_balancers:
            logits = balancer.refine(step, logits)
        probs = logits.softmax(1)
        if self.weigh_pseudo_labels:
            probs = normalize(probs * self.unlabeled_weights)
        step.pseudo_labels = step.pseudo_labels._replace(probs=probs)
        return probs

    @torch.no_grad()
    def select_targets(self, step: StepContext, targets: Tensor, mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Apply each balancer's `select` to `targets` `[U, K]` and `mask` `[U]`, in config order.

        `mask` defaults to ones. Return the final targets and mask.
        """
        if step.pseudo_labels is None:
            raise SawtkError(
                f"{type(self).__name__}.loss calls select_targets() before predict_weak_probs(). Reverse the order."
            )
        mask = torch.ones_like(targets[:, 0]) if mask is None else mask
        for balancer in self.active_balancers:
            targets, mask = balancer.select(step, targets, mask)
        step.pseudo_labels = step.pseudo_labels._replace(targets=targets, mask=mask)
        return targets, mask

    def compute_branch_loss(
        self,
        step: StepContext,
        branch: Branch,
        logits: Tensor,
        targets: Tensor,
        mask: Tensor | None = None,
        **loss_options: Any,
    ) -> Tensor:
        """Return `soft_target_loss` with the class weights and the logit offset of `branch`."""
        weights = self.labeled_weights if branch == "labeled" else self.unlabeled_weights
        for balancer in self.active_balancers:
            weights = weights * balancer.class_weights(step, branch)
        return soft_target_loss(
            logits, targets, mask, weights=weights, offset=self.sum_offsets(step, branch), **loss_options
        )

    def sum_offsets(self, step: StepContext, branch: Branch) -> Tensor | float:
        """Return the sum `[K]` of the balancers' logit offsets for `branch`."""
        return sum(balancer.offset(step, branch) for balancer in self.active_balancers)

    def get_labeled_targets(self, step: StepContext) -> Tensor:
        return one_hot(step.labels, self.info.num_classes)

    def compute_labeled_loss(self, step: StepContext, logits: Tensor) -> Tensor:
        return self.compute_branch_loss(step, "labeled", logits, self.get_labeled_targets(step))

    # The interface to the engine.

    @property
    def stage_owner(self) -> Balancer | None:
        """The balancer that declares the stages. If this were an attribute, the state dict would hold it twice."""
        return next((balancer for balancer in self.balancers.values() if balancer.stages), None)

    def set_stage(self, stage: Stage) -> None:
        self.stage = stage
        for balancer in self.balancers.values():
            balancer.stage = stage
        self._active_balancers_by_name = {
            name: balancer for name, balancer in self.balancers.items() if stage.base or balancer is self.stage_owner
        }
        self.active_balancers = list(self._active_balancers_by_name.values())
        """All balancers or, in a stage with `base=False`, only the stage owner."""

    def reset_state(self, initial_algorithm: "Algorithm") -> None:
        """Load the state of `initial_algorithm`, except the stage owner's, `labeled_weights` and the epoch's sums."""
        assert self.stage_owner is not None
        owner_tensors = self.stage_owner.state_dict(keep_vars=True).values()
        preserved_ids = set(map(id, (*owner_tensors, self.labeled_weights, self.tally.sums, self.tally.steps)))
        preserved_keys = {key for key, tensor in self.state_dict(keep_vars=True).items() if id(tensor) in preserved_ids}
        initial_state = initial_algorithm.state_dict()
        self.load_state_dict({key: initial_state[key] for key in initial_state.keys() - preserved_keys}, strict=False)

    @property
    def makes_pseudo_labels(self) -> bool:
        return self.stage.base and "pool" in self.capabilities

    def get_views(self) -> dict[str, View]:
        """Return the current stage's views. A balancer may redefine a base view, but not another balancer's."""
        return (self.base_views if self.stage.base else {}) | self._merge_balancer_views()

    def _merge_balancer_views(self) -> dict[str, View]:
        declarations: dict[str, tuple[Balancer, View]] = {}
        for balancer in self.active_balancers:
            for name, view in balancer.views().items():
                first_balancer, first_view = declarations.setdefault(name, (balancer, view))
                if view != first_view:
                    raise SawtkError(
                        f"{type(first_balancer).__name__} declares the view {name!r} as {tuple(first_view)}, but "
                        f"{type(balancer).__name__} as {tuple(view)}. "
                        "Make them agree, or remove one from model.balancers."
                    )
        return {name: view for name, (_, view) in declarations.items()}

    def create_step_context(self, batch: Batch) -> StepContext:
        declared_names = list(self._get_base_consistency_views()) if self.stage.base else []
        for balancer in self.active_balancers:
            declared_names += [name for name in balancer.views() if name in balancer.consistency_views]
        consistency_views = tuple(name for name in batch if name in declared_names)
        return StepContext(batch, self.network, self.ema.network, self.progress, self.stage_length, consistency_views)

    def _get_base_consistency_views(self) -> tuple[str, ...]:
        if self.consistency_views is None:
            return tuple(name for name, view in self.base_views.items() if view == STRONG)
        check_tuple_attributes(self, ("consistency_views",))
        for name in self.consistency_views:
            if name not in self.base_views:
                raise make_unknown_name_error("consistency_views entry", name, self.base_views, "Add it to base_views.")
        return self.consistency_views

    def compute_losses(self, step: StepContext) -> Losses:
        """Return all terms of the step's loss.

        `other` is a dict. Its keys start with `base`, or with `balancers.<name>` for a balancer's `extra_loss`.
        """
        losses = self.loss(step) if self.stage.base else Losses()
        terms = prefix_terms("base", losses.other)
        for name, balancer in self._active_balancers_by_name.items():
            terms.update(prefix_terms(f"balancers.{name}", balancer.extra_loss(step)))
        return losses._replace(other=terms)

    def forward(self, batch: Batch) -> Tensor:
        """Return the step's total loss, and update the statistics of the balancers and of `tally`."""
        step = self.create_step_context(batch)
        losses = self.compute_losses(step)
        auxiliary_loss = sum_terms(losses.other)
        with torch.no_grad():
            for balancer in self.active_balancers:
                balancer.observe(step)
            self.tally.add_step(losses._replace(other=auxiliary_loss), step, self.makes_pseudo_labels)
        return cast(Tensor, losses.labeled + losses.unlabeled + auxiliary_loss)

    @property
    def test_head(self) -> str:
        """The name of the head that is evaluated and deployed in the current stage."""
        return next(filter(None, (balancer.test_head() for balancer in self.balancers.values())), "main")

    @torch.no_grad()
    def build_classifier(self) -> Classifier:
        """Return the EMA encoder with its adapter merged, and the test head with the balancers' offsets in its bias."""
        teacher = self.ema.network
        head = cast(nn.Linear, teacher.heads[self.test_head])
        offset = sum(balancer.test_offset(teacher) for balancer in self.balancers.values())
        return Classifier(teacher.encoder.merge_adapter(), head.weight, head.bias + offset).eval()


def _build_balancers(configs: dict[str, dict | None], info: DataInfo) -> dict[str, Balancer]:
    """Return a `ModuleDict` in config order, typed as a dict of balancers. A config of None is skipped."""
    balancers = {name: BALANCERS.build(config, info=info) for name, config in configs.items() if config}
    try:
        return cast(dict[str, Balancer], nn.ModuleDict(balancers))
    except KeyError as error:
        raise SawtkError(f"A key of model.balancers is not allowed: {error.args[0]}. Rename it.") from error
