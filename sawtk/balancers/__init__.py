"""Imbalance methods, one per file. Each combines with any compatible base algorithm."""

from sawtk.balancers import (
    abc,
    acr,
    adello,
    adsh,
    cdmad,
    cossl,
    crest,
    crt,
    darp,
    daso,
    debias,
    label_shift,
    logit_adjustment,
    pool_prior,
    simpro,
)
from sawtk.balancers.alignment import Alignment
from sawtk.balancers.base import Balancer, Branch, LoopContext, Stage
from sawtk.balancers.step import PseudoLabels, StepContext

__all__ = ["Alignment", "Balancer", "Branch", "LoopContext", "PseudoLabels", "Stage", "StepContext"]
