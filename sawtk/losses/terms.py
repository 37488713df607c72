"""The terms of a step's loss."""

from typing import NamedTuple

from torch import Tensor

LossTerms = Tensor | float | dict[str, Tensor | float]
"""One scalar, or several scalars by name."""


class Losses(NamedTuple):
    """The scalar terms of a step's loss. Their sum is minimized."""

    labeled: Tensor | float = 0.0
    unlabeled: Tensor | float = 0.0
    other: LossTerms = 0.0
    """The auxiliary terms. Their sum is recorded as `loss_other`."""


def prefix_terms(prefix: str, terms: LossTerms) -> dict[str, Tensor | float]:
    """Return each named term under `prefix.name`, or a single scalar under `prefix`."""
    if isinstance(terms, dict):
        return {f"{prefix}.{name}": term for name, term in terms.items()}
    return {prefix: terms}


def sum_terms(terms: LossTerms) -> Tensor | float:
    """Return the sum of `terms`, added in dict order."""
    if not isinstance(terms, dict):
        return terms
    first_term, *remaining_terms = terms.values() if terms else (0.0,)
    return sum(remaining_terms, first_term)
