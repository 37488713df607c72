"""Base algorithms, one per file. Each computes its loss terms in the order of its paper."""

from sawtk.algorithms import (
    flexmatch,
    freematch,
    mean_teacher,
    mixmatch,
    pseudo_label,
    remixmatch,
    softmatch,
    supervised,
    uda,
)
from sawtk.algorithms.base import Algorithm
from sawtk.algorithms.fixmatch import FixMatch
from sawtk.losses.terms import Losses

__all__ = ["Algorithm", "FixMatch", "Losses"]
