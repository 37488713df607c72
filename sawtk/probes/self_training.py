"""Improves a probe with its own pseudo-labels of the pool."""

import dataclasses

import torch
from torch import Tensor, nn

from sawtk.probes.calibration import compute_balanced_weights
from sawtk.probes.probe import PENALTY, LabeledFeatures, Probe
from sawtk.probes.ridge import RidgeSystem
from sawtk.stats import count_labels
from sawtk.weighting import compute_class_weights
from sawtk.weighting.functions import effective_number


def train_on_pool(teacher: Probe, data: LabeledFeatures, pool_features: Tensor) -> Probe:
    """Return the average of `teacher` and a student that is fitted to the labels and the teacher's pseudo-labels.

    A pseudo-label's weight is its squared confidence times SAW's weight of its class. Together they weigh as much as
    the labels, or as their own count if that is lower.
    """
    pool = teacher.scaler(pool_features)
    teacher_logits = teacher.head(pool)
    confidence, pseudo_labels = teacher_logits.softmax(1).max(1)
    class_weights = compute_class_weights(effective_number, count_labels(pseudo_labels, data.num_classes))
    pool_weights = confidence.square() * class_weights.to(pool.device)[pseudo_labels]
    pool_weights *= min(len(data.labels), len(pool)) / pool_weights.sum()
    features = torch.cat([teacher.scaler(data.features), pool])
    targets = nn.functional.one_hot(torch.cat([data.labels, pseudo_labels]), data.num_classes).float()
    weights = torch.cat([compute_balanced_weights(data.labels), pool_weights])
    student = RidgeSystem(features, targets, weights, PENALTY).solve()
    scale = _compute_spread(teacher_logits) / _compute_spread(student(pool)).clamp(min=1e-12)
    head = teacher.head.interpolate(student.scale(scale))
    return dataclasses.replace(teacher, head=head.scale(_match_confidence(head(pool), confidence.mean())))


def _match_confidence(logits: Tensor, mean_confidence: Tensor) -> float:
    """Return the factor of `logits` that gives `mean_confidence`. Pseudo-labels raise confidence more than accuracy."""
    factors = (1.05 ** -torch.arange(30.0)).tolist()
    return min(factors, key=lambda factor: abs((factor * logits).softmax(1).amax(1).mean() - mean_confidence))


def _compute_spread(logits: Tensor) -> Tensor:
    """Return the norm of `logits` without each row's mean, which does not affect the probabilities."""
    return (logits - logits.mean(1, keepdim=True)).norm()
