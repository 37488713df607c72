"""Calls a weighting on floored counts, then validates, caps and normalizes its result."""

from collections.abc import Callable

import torch
from torch import Tensor

from sawtk.errors import SawtkError

Weighting = Callable[[Tensor], Tensor]


def compute_class_weights(weighting: Weighting, counts: Tensor, max_ratio: float | None = 30.0) -> Tensor:
    """Return float32 weights `[K]` with mean 1 for the class `counts` `[K]`.

    No weight exceeds `max_ratio` times the smallest. With `max_ratio=None`, a class with a count of 0 gets nearly
    all of the total weight, and the loss of the remaining classes is close to 0.
    """
    floored_counts = counts.detach().cpu().double().clamp(min=1)
    result = weighting(floored_counts.clone())
    raw_weights = torch.as_tensor([] if result is None else result, dtype=torch.float64)
    name = getattr(getattr(weighting, "func", weighting), "__name__", type(weighting).__name__)
    if raw_weights.shape != counts.shape:
        raise SawtkError(
            f"The weighting {name} returned shape {list(raw_weights.shape)} for {len(counts)} classes, "
            f"expected [{len(counts)}]. Make it return one weight per class."
        )
    is_invalid = ~(raw_weights.isfinite() & (raw_weights > 0))
    if is_invalid.any():
        raise SawtkError(
            f"The weighting {name} returned {raw_weights[is_invalid][0].item()} for a count of "
            f"{floored_counts[is_invalid][0].item():g}. Make it return finite, positive weights."
        )
    if max_ratio is not None:
        raw_weights = raw_weights.clamp(max=raw_weights.min() * max_ratio)
    return (raw_weights / raw_weights.mean()).float()
