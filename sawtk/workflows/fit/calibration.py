"""Calibrates `fit`'s final model on the held-out predictions of its candidate, before the checkpoint is saved."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from mmengine.hooks import Hook
from torch import Tensor

from sawtk.calibration.operating_points import apply_targets
from sawtk.calibration.state import Calibration, HeldOutPredictions
from sawtk.calibration.temperature import fit_confidence_scale, fit_prior_bias
from sawtk.calibration.unknown import UnknownDetector
from sawtk.calibration.unknown_fitting import (
    MAX_LABELED_REFERENCES,
    MAX_POOL_REFERENCES,
    Samples,
    fit_detector,
    split_samples,
)
from sawtk.datasets import Source, Split
from sawtk.datasets.folds import get_group_ids, sample_pool, sample_stratified
from sawtk.engine.runner import Runner
from sawtk.errors import SawtkError
from sawtk.evaluation.comparison import MIN_SCORED_COUNT
from sawtk.inference.evaluator import iter_row_outputs
from sawtk.inference.pool_summary import summarize_pool
from sawtk.models import Classifier
from sawtk.reporting.operating_points import describe_operating_point

MAX_EMBEDDED_COUNT = 256
"""For a trained backbone, whose features are not cached, at most this many images of each split are embedded."""
MIN_KNOWN_COUNT = 20
PROBE_SCALE_DEVIATION = 0.3
"""A probe calibrates itself, so its scale needs less correction than that of a model with gradient steps."""
TRAINED_SCALE_DEVIATION = 0.5


@dataclasses.dataclass
class CalibrationHook(Hook):
    """Sets the finished run's `calibration` and `pool_summary`, unless the run was resumed with a calibration.

    Attributes:
        held_out: The labeled or validation images that the candidate was scored on.
        held_out_logits: `[N, K]`, from the folds that held them out.
        previous: The calibration of the model that this one replaces. Its prior and targets carry over.
    """

    held_out: Split
    held_out_logits: Tensor
    label_budget: int
    previous: Calibration | None
    log_fn: Callable[[str], object]

    priority = "HIGH"

    def before_train(self, runner: Runner) -> None:
        self._calibrate_if_finished(runner)

    def after_record(self, runner: Runner, record: dict[str, Any]) -> None:
        self._calibrate_if_finished(runner)

    @torch.no_grad()
    def _calibrate_if_finished(self, runner: Runner) -> None:
        if runner.epoch < runner.max_epochs or runner.calibration:
            return
        classifier = runner.model.build_classifier()
        calibration = self._fit_calibration(classifier, runner.source, is_probe=not runner.max_iters)
        runner.pool_summary = summarize_pool(classifier, calibration, runner.source, self.label_budget)
        if estimate := runner.pool_summary.estimate:
            calibration = dataclasses.replace(calibration, pool_prior=estimate.fractions)
        runner.calibration = self._restore_operating_point(calibration, list(runner.info.classes))

    def _fit_calibration(self, classifier: Classifier, source: Source, is_probe: bool) -> Calibration:
        labels = torch.from_numpy(self.held_out.labels)
        bias = torch.zeros(len(source.splits.classes))
        if not is_probe and len(labels) >= MIN_SCORED_COUNT:  # A probe's logits are balanced already.
            bias = fit_prior_bias(self.held_out_logits, labels, source.info.counts)
        logits = self.held_out_logits + bias
        classifier = Classifier(classifier.encoder, classifier.weight, classifier.bias + bias.to(source.device))
        if source.uses_cached_features:
            detector, unknown_score = _fit_on_cached_features(classifier, source, self.held_out)
        else:
            detector, unknown_score = _fit_on_trained_backbone(classifier, source, len(labels))
        scale = fit_confidence_scale(
            logits, labels, unknown_score, PROBE_SCALE_DEVIATION if is_probe else TRAINED_SCALE_DEVIATION
        )
        group_ids = torch.from_numpy(get_group_ids(self.held_out, source.splits.groups)).long()
        held_out = HeldOutPredictions((scale * logits).softmax(1), unknown_score, labels, group_ids)
        return Calibration(scale, scale * bias, held_out, detector)

    def _restore_operating_point(self, calibration: Calibration, classes: list[str]) -> Calibration:
        if self.previous is None:
            return calibration
        if self.previous.prior == "pool" and calibration.pool_prior is None:
            self.log_fn("The earlier model assumed the pool's prior. This one has no pool, so its prior is balanced.")
        else:
            calibration = dataclasses.replace(calibration, prior=self.previous.prior)
        if not self.previous.targets:
            return calibration
        try:
            calibration = apply_targets(calibration, classes, self.previous.targets)
        except SawtkError as error:
            self.log_fn(f"The earlier model's targets do not carry over, so this one has NO thresholds: {error}")
        else:
            self.log_fn("\n".join(["The earlier targets carry over.", *describe_operating_point(calibration, classes)]))
        return calibration


def _fit_on_cached_features(
    classifier: Classifier, source: Source, held_out: Split
) -> tuple[UnknownDetector | None, Tensor]:
    """Return the detector, and the unknown score `[N]` of each `held_out` image without the labels of its group."""
    splits = source.splits
    labeled = splits.labeled[sample_stratified(splits.labeled.labels, MAX_LABELED_REFERENCES)]
    pool = sample_pool(dataclasses.replace(splits, unlabeled=splits.unlabeled + splits.withheld), MAX_POOL_REFERENCES)
    labeled_samples, pool_samples, held_out_samples = _embed_samples(classifier, source, [labeled, pool, held_out])
    detector_fit = fit_detector(labeled_samples, torch.from_numpy(labeled.labels), pool_samples)
    return detector_fit.detector, detector_fit.score_held_out(held_out_samples)


def _fit_on_trained_backbone(
    classifier: Classifier, source: Source, held_out_count: int
) -> tuple[UnknownDetector | None, Tensor]:
    """Training draws the labeled images together, so validation or pool images must show the usual distances.

    Their unknown scores also stand for those of the held-out images, which the final backbone was trained on.
    """
    splits = source.splits
    known = splits.val[sample_stratified(splits.val.labels, MAX_EMBEDDED_COUNT)]
    known = known if len(known) >= MIN_KNOWN_COUNT else sample_pool(splits, MAX_EMBEDDED_COUNT)
    if len(known) < MIN_KNOWN_COUNT:
        return None, torch.zeros(held_out_count)
    labeled = splits.labeled[sample_stratified(splits.labeled.labels, MAX_EMBEDDED_COUNT)]
    labeled_samples, known_samples = _embed_samples(classifier, source, [labeled, known])
    detector_fit = fit_detector(labeled_samples, torch.from_numpy(labeled.labels), known_samples[:0], known_samples)
    return detector_fit.detector, detector_fit.score_held_out(known_samples)[torch.arange(held_out_count) % len(known)]


def _embed_samples(classifier: Classifier, source: Source, parts: list[Split]) -> list[Samples]:
    features = torch.cat(list(iter_row_outputs(classifier.encoder, source, sum(parts[1:], parts[0]).rows)))
    return split_samples(source.splits, parts, features[:, : classifier.encoder.block_sizes[0]], classifier(features))
