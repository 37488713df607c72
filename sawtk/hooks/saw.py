"""Smoothed Adaptive Weighting (Lai et al., ICML 2022)."""

from typing import Annotated, Literal

from mmengine.hooks import Hook

from sawtk.engine.runner import Runner
from sawtk.options import Fraction, Range
from sawtk.registry import HOOKS, WEIGHTINGS
from sawtk.stats import count_labels
from sawtk.weighting import compute_class_weights

DEFAULT_WEIGHTING = {"type": "effective_number"}


@HOOKS.register_module()
class SAWHook(Hook):
    """Weights the labeled loss by the labeled counts, and the unlabeled loss by the pseudo-label counts.

    The unlabeled weights start uniform and change after each epoch. The pool's labels are never used.

    Args:
        weighting: The config of a WEIGHTINGS entry. The default is the effective number with auto β.
        labeled_weighting: The config of a separate weighting for the labeled loss. The default is `weighting`.
        count: The source of the pseudo-label counts. `pass` predicts the whole pool with the live network, as in
            the paper, and `ema_pass` with the EMA network. `table` counts each image's latest pseudo-label from
            training, as the authors' code does; it needs no pass, and omits images that were not yet sampled.
        max_ratio: The upper bound on the ratio of the largest weight to the smallest. None is the paper's behavior,
            in which one class that is absent from the pool scales the unlabeled loss to nearly zero.
        damping: The fraction of the previous unlabeled weights, on a logarithmic scale, that each update keeps. With
            0, as in the paper, a head that converges within an epoch can move the pool between two classes each epoch.
    """

    priority = "ABOVE_NORMAL"

    def __init__(
        self,
        weighting: dict | None = DEFAULT_WEIGHTING,
        labeled_weighting: dict | None = None,
        count: Literal["pass", "ema_pass", "table"] = "pass",
        max_ratio: Annotated[float, Range(1, 1e300, "a number of at least 1")] | None = 30.0,
        damping: Fraction = 0.0,
    ) -> None:
        self.weighting = WEIGHTINGS.build(weighting or DEFAULT_WEIGHTING)
        self.labeled_weighting = WEIGHTINGS.build(labeled_weighting) if labeled_weighting else self.weighting
        self.count_source = count
        self.max_ratio = max_ratio
        self.damping = damping

    def before_train(self, runner: Runner) -> None:
        counts = runner.model.info.counts
        runner.model.labeled_weights.copy_(compute_class_weights(self.labeled_weighting, counts, self.max_ratio))
        compute_class_weights(self.weighting, counts)  # An invalid weighting fails before the first epoch.

    def after_train_epoch(self, runner: Runner) -> None:
        algorithm = runner.model
        loop = runner.train_loop
        if not algorithm.makes_pseudo_labels:  # The weights are unchanged, so the record repeats their counts.
            loop.pseudo_label_counts = loop.state.history[-1]["pseudo_label_counts"] if loop.state.history else None
            return
        if self.count_source == "table":
            labels = algorithm.tally.table[:, 0]
        else:
            labels = loop.predict_pool(ema=self.count_source == "ema_pass").labels
        counts = count_labels(labels, algorithm.info.num_classes)
        loop.pseudo_label_counts = counts.long().tolist()
        weights = compute_class_weights(self.weighting, counts, self.max_ratio)
        if self.damping:
            weights = weights ** (1 - self.damping) * algorithm.unlabeled_weights.cpu() ** self.damping
            weights /= weights.mean()
        algorithm.unlabeled_weights.copy_(weights)
