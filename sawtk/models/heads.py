"""The heads that map an encoder's features to logits or projections."""

from dataclasses import dataclass

from torch import nn

from sawtk.models.encoder import Encoder


@dataclass(frozen=True)
class HeadSpec:
    """The declaration of a linear head on the encoder's features."""

    name: str
    out_features: int | None = None
    """The output width of a projection head. None declares a classification head, with one logit per class."""


def build_head(spec: HeadSpec, encoder: Encoder, num_classes: int) -> nn.Linear:
    head = nn.Linear(encoder.num_features, spec.out_features or num_classes)
    if encoder.flags.zero_init_heads and spec.out_features is None:  # A zero projection has no direction.
        nn.init.zeros_(head.weight)
        nn.init.zeros_(head.bias)
    return head
