"""The held-out predictions as a weighted sample of the images that the model will classify."""

import math
from typing import Literal

import numpy as np
import torch

from sawtk.calibration.bounds import Outcomes, count_outcomes
from sawtk.calibration.decision import ABSTAIN, DecisionRule, Thresholds
from sawtk.calibration.state import Calibration, build_decision_rule
from sawtk.calibration.targets import Target

ClassMix = Literal["val", "pool", "held_out"]


class HeldOutSample:
    """Applies thresholds to a calibration's held-out images, under its default prior.

    Attributes:
        class_mix: The origin of the class fractions that precision assumes.
        weights: `[N]`. They give the classes that have images those fractions.
    """

    def __init__(self, calibration: Calibration) -> None:
        held_out = calibration.held_out
        rule = build_decision_rule(calibration, calibration.prior)
        self.probabilities = rule(held_out.probabilities, held_out.unknown_score).probabilities
        self.unknown_score = held_out.unknown_score
        self.labels = held_out.labels.numpy()
        self.group_indices = np.unique(held_out.group_ids.numpy(), return_inverse=True)[1]
        self.class_counts = np.bincount(self.labels, minlength=self.probabilities.shape[1])
        self.class_mix: ClassMix = "val" if calibration.is_from_val else "held_out"
        self.weights = np.ones(len(self.labels))
        if calibration.pool_prior is not None and not calibration.is_from_val:
            self.class_mix = "pool"
            self.weights = calibration.pool_prior.double().numpy()[self.labels] / self.class_counts[self.labels]

    def build_neutral_thresholds(self) -> Thresholds:
        """Return thresholds that select the most probable class of every image."""
        return Thresholds(torch.full((len(self.class_counts),), math.inf), torch.zeros(len(self.class_counts)))

    def classify(self, thresholds: Thresholds | None) -> tuple[np.ndarray, np.ndarray]:
        """Return each image's label, or `ABSTAIN`, and its confidence."""
        decisions = DecisionRule(None, thresholds)(self.probabilities, self.unknown_score)
        return decisions.label.numpy(), decisions.confidence.numpy()

    def select_images(self, target: Target, predicted_labels: np.ndarray) -> np.ndarray:
        """Return the mask `[N]` of the images in the denominator of the metric of `target`."""
        if target.class_index is None:
            return predicted_labels != ABSTAIN
        return (self.labels if target.metric == "recall" else predicted_labels) == target.class_index

    def count_outcomes(self, target: Target, predicted_labels: np.ndarray) -> Outcomes:
        mask = self.select_images(target, predicted_labels)
        is_success = (predicted_labels == self.labels)[mask]
        if target.metric == "recall":
            return count_outcomes(is_success, self.group_indices[mask])
        # An image of a frequent class with few held-out images would be a heavy error, even if none was observed.
        error_weights = self.weights[self.labels != target.class_index]
        error_weight = error_weights @ error_weights / error_weights.sum() if error_weights.any() else 1.0
        return count_outcomes(is_success, self.group_indices[mask], self.weights[mask], error_weight)
