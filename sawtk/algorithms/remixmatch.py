"""ReMixMatch (Berthelot et al., 2020), with RandAugment in place of CTAugment."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from sawtk.algorithms.base import Algorithm
from sawtk.algorithms.mixup import apply_mixup, interleave_batches
from sawtk.balancers import Alignment, StepContext
from sawtk.losses.soft_target import soft_target_loss
from sawtk.losses.terms import Losses
from sawtk.options import Fraction, NonNegative, Positive
from sawtk.registry import ALGORITHMS
from sawtk.stats import compute_ramp, one_hot, sharpen
from sawtk.structures import STRONG, WEAK, View


@ALGORITHMS.register_module()
class ReMixMatch(Algorithm):
    """L = CE(mixed labeled) + ramp · (λ_u · CE(mixed unlabeled) + λ_s · CE(z_s, q)) + λ_r · CE(rotation).

    Class weights act on the two mixed terms only, as in the SAW authors' code.

    Args:
        align: Align the pseudo-labels to the labeled prior. Disable it if the pool's prior differs.
        temperature: The sharpening temperature of the pseudo-labels q.
        alpha: The parameter of MixUp's Beta distribution.
        unlabeled_weight: The loss weight λ_u.
        unmixed_weight: The loss weight λ_s.
        rotation_weight: The loss weight λ_r.
        ramp_until: The fraction of the run over which the ramp rises.
        labeled_view: The augmentation of the labeled images.
        split_batches: Forward the four mixed batches (interleaved), the rotated batch and the unmixed
            batch separately, so that each has its own BatchNorm statistics. False forwards them as one.
    """

    needs = ("pixels",)
    prior: Tensor

    def __init__(
        self,
        align: bool = True,
        temperature: Positive = 0.5,
        alpha: Positive = 0.75,
        unlabeled_weight: NonNegative = 1.5,
        unmixed_weight: NonNegative = 0.5,
        rotation_weight: NonNegative = 0.5,
        ramp_until: Fraction = 1 / 64,
        labeled_view: Literal["weak", "strong"] = "weak",
        split_batches: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.temperature = temperature
        self.alpha = alpha
        self.ramp_until = ramp_until
        self.unlabeled_weight = unlabeled_weight
        self.unmixed_weight = unmixed_weight
        self.rotation_weight = rotation_weight
        self.split_batches = split_batches
        self.base_views = {"labeled": View("labeled", labeled_view), "weak": WEAK, "strong": STRONG, "strong2": STRONG}
        self.alignment = Alignment(self.info.num_classes) if align else None
        self.rotation_head = nn.Linear(self.network.encoder.num_features, 4)
        self.init_head(self.rotation_head)
        self.register_buffer("prior", self.info.prior, persistent=False)

    def loss(self, step: StepContext) -> Losses:
        probs = self.predict_weak_probs(step)
        if self.alignment is not None:
            probs = self.alignment(probs, self.prior)
        pseudo_labels, _ = self.select_targets(step, sharpen(probs, self.temperature))

        views = step.batch
        labeled_count = len(step.labels)
        source_batches = [views["labeled"], views["weak"], views["strong"], views["strong2"]]
        source_targets = [self.get_labeled_targets(step), pseudo_labels, pseudo_labels, pseudo_labels]
        inputs, targets = apply_mixup(source_batches, source_targets, self.alpha)
        rotation_labels = torch.randint_like(step.indices, 4)
        rotations = torch.stack([views["strong"].rot90(quarter_turns, (1, 2)) for quarter_turns in range(4)])
        rotated_inputs = rotations[rotation_labels, torch.arange(len(rotation_labels), device=rotation_labels.device)]
        if self.split_batches:
            interleaved_batches = interleave_batches(inputs.split([len(batch) for batch in source_batches]))
            batches = [*interleaved_batches, rotated_inputs, views["strong"]]
            *mixed_batches, rotated_features, unmixed_features = map(self.network.encoder, batches)
            mixed_features = torch.cat(interleave_batches(mixed_batches))
        else:
            mixed_features, unmixed_features, rotated_features = step.encode_inputs(
                inputs, views["strong"], rotated_inputs
            )

        head = self.network.heads["main"]
        ramp = compute_ramp(step.progress, self.ramp_until)
        logits = head(mixed_features)
        unlabeled_loss = self.compute_branch_loss(step, "unlabeled", logits[labeled_count:], targets[labeled_count:])
        offset = self.sum_offsets(step, "unlabeled")
        unmixed_loss = soft_target_loss(head(unmixed_features), pseudo_labels, offset=offset)
        rotation_loss = soft_target_loss(self.rotation_head(rotated_features), one_hot(rotation_labels, 4))
        return Losses(
            self.compute_branch_loss(step, "labeled", logits[:labeled_count], targets[:labeled_count]),
            ramp * self.unlabeled_weight * unlabeled_loss,
            {"unmixed": ramp * self.unmixed_weight * unmixed_loss, "rotation": self.rotation_weight * rotation_loss},
        )
