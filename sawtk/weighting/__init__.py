"""Functions that map class counts to class weights."""

from sawtk.weighting import functions
from sawtk.weighting.weights import Weighting, compute_class_weights

__all__ = ["Weighting", "compute_class_weights", "functions"]
