"""Scores the candidates that are trained by gradient steps: adapted backbones, and the semi-supervised methods."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sawtk.config.schema import RunConfig
from sawtk.datasets import ImageSource, Source
from sawtk.engine.sources import build_batch_source, build_dataset
from sawtk.evaluation.comparison import MIN_SCORED_COUNT, HeldOutScores, select_method
from sawtk.hooks.probe import INITIAL_SAMPLE_SIZE
from sawtk.workflows.fit.candidates import (
    CACHED_VIEWS,
    LABELS_ONLY,
    METHODS,
    Recipe,
    get_backbone_name,
    get_method_name,
)
from sawtk.workflows.fit.comparison import Candidate, Comparison
from sawtk.workflows.fit.cross_validation import CrossValidator
from sawtk.workflows.fit.fold_runs import FoldTrainer
from sawtk.workflows.fit.options import FitOptions

TRAINING_COST = 3
"""The time of a training step, relative to a forward pass of its images."""
LENGTHS = (1, 0.7, 0.5, 0.35, 0.25, 0.15, 0.1, 0.05, 0.02)
"""The fractions of its steps to which a required run may be shortened."""
MIN_HELD_OUT_COUNT = 150
"""An optional candidate needs time for folds with this many images, or for all folds, to be compared with a probe."""


class TrainedSearch:
    """Trains one backbone on the labels alone in each recipe, then with each semi-supervised method in the best recipe.

    Args:
        backbone: The config of the backbone.
        image_seconds: The time of its forward pass on one image.
        check_flip: Returns whether the augmentation may mirror images. It is called only if there is time to train.
    """

    def __init__(
        self,
        images: ImageSource,
        options: FitOptions,
        backbone: dict[str, Any],
        image_seconds: float,
        check_flip: Callable[[], bool],
        validator: CrossValidator,
        trainer: FoldTrainer,
        comparison: Comparison,
    ) -> None:
        self.images = images
        self.options = options
        self.backbone = backbone
        self.image_seconds = image_seconds
        self.check_flip = check_flip
        self.validator = validator
        self.trainer = trainer
        self.budget = trainer.budget
        self.comparison = comparison
        self._source: Source | None = None
        self._slowdown = 1.0
        """The highest ratio so far of a candidate's measured time to its estimate."""

    def run(self, recipes: list[Recipe]) -> tuple[Candidate, str] | None:
        """Return the best candidate and the reason for its method, or None if there is no time for an optional one."""
        recipe = recipes[0]
        if recipe == "frozen" and self.images.splits.has_pixels and not self._approve_views():
            self.options = self.options.with_data(cached_views={"labeled": 1, "strong_share": 0})
        config = self._build_config(recipe, LABELS_ONLY, 1)
        if not (self.options.requires_training or self._approve_runs(config, self._count_required_folds())):
            self.comparison.skipped.append(self._describe_candidate(config))
            return None
        flip = self.options.flip and self.check_flip()
        length = self._plan_length(recipe)
        config = self._build_config(recipe, LABELS_ONLY, length, flip)
        fold_count = self._plan_fold_count(config)
        baseline = self._score_config(config, fold_count)
        if baseline.scores.scored_count < MIN_SCORED_COUNT:
            return baseline, select_method(self.validator.held_out, [baseline.scores])[1]
        for other_recipe in recipes[1:]:
            candidate = self._try_config(self._build_config(other_recipe, LABELS_ONLY, length, flip), fold_count)
            if candidate and self.validator.held_out.compare_losses(candidate.scores, baseline.scores)[0] > 0:
                recipe, baseline = other_recipe, candidate
        if not self.validator.has_pool():
            return baseline, "there are no unlabeled images to learn from"
        configs = [self._build_config(recipe, method, length, flip) for method in METHODS if method != LABELS_ONLY]
        candidates = [baseline, *filter(None, (self._try_config(config, fold_count) for config in configs))]
        index, reason = select_method(self.validator.held_out, [candidate.scores for candidate in candidates])
        return candidates[index], reason

    def load_source(self, config: RunConfig) -> Source:
        """Return the source that all candidates share, with the views and batch sizes of `config`."""
        if self._source is None:
            images = ImageSource(build_dataset(config), self.images.splits, self.images.device)
            self._source = build_batch_source(config, self.trainer.device_config, images)
        return self._source

    def _approve_views(self) -> bool:
        """Return whether there is time to embed the augmented views for a frozen backbone."""
        splits = self.validator.splits
        image_count = (CACHED_VIEWS["labeled"] - 1) * len(splits.labeled)
        image_count += CACHED_VIEWS["strong_share"] * len(splits.unlabeled)
        return self.budget.approve(f"augmented views of {self.backbone}", image_count * self.image_seconds)

    def _count_required_folds(self) -> int:
        """Return the number of folds that hold out `MIN_HELD_OUT_COUNT` images, or that of one repeat."""
        held_out_counts = np.cumsum([fold.is_held_out.sum() for fold in self.validator.first_repeat_folds])
        return min(int(np.searchsorted(held_out_counts, MIN_HELD_OUT_COUNT)) + 1, len(held_out_counts))

    def _count_affordable_runs(self, config: RunConfig) -> float:
        """Return how many runs of `config` fit into the time left, besides the report's pass over the pool."""
        report_seconds = 0 if _is_frozen(config) else len(self.validator.splits.unlabeled) * self.image_seconds
        return (self.budget.remaining_seconds - report_seconds) / (self._estimate_run_seconds(config) * self._slowdown)

    def _approve_runs(self, config: RunConfig, fold_count: int) -> bool:
        """Return whether there is time for `fold_count` folds and the final run."""
        name = f"{fold_count} folds of {self._describe_candidate(config)}"
        return self.budget.decide(name, lambda: self._count_affordable_runs(config) >= fold_count + 1)

    def _plan_length(self, recipe: Recipe) -> float:
        """Return the largest of `LENGTHS` that leaves time for one fold and the final run, or else the smallest."""

        def find_length() -> float:
            configs = ((length, self._build_config(recipe, LABELS_ONLY, length)) for length in LENGTHS)
            return next((length for length, config in configs if self._count_affordable_runs(config) >= 2), LENGTHS[-1])

        return 1 if recipe == "frozen" else self.budget.decide(f"length of {self.backbone}", find_length)

    def _plan_fold_count(self, config: RunConfig) -> int:
        """Time the first fold, and return the number of folds that leave time for the final run."""
        folds = self.validator.folds if _is_frozen(config) else self.validator.first_repeat_folds
        self.options.log_fn(f"Timing {self._describe_candidate(config)}.")
        self._score_folds(config, 1)
        name = f"fold count of {self._describe_candidate(config)}"
        return min(
            self.budget.decide(name, lambda: max(math.floor(self._count_affordable_runs(config)), 1)), len(folds)
        )

    def _estimate_run_seconds(self, config: RunConfig) -> float:
        step_count = config.train_cfg.max_epochs * config.train_cfg.iters_per_epoch
        overhead_seconds = 0.1 + 0.004 * step_count  # The Python of the training loop.
        if _is_frozen(config) and (config.data.get("cached_views") or not self.images.splits.has_pixels):
            return overhead_seconds
        batch_size, splits = config.data["batch_size"], self.validator.splits
        image_count = step_count * TRAINING_COST * batch_size["labeled"] + min(len(splits.labeled), INITIAL_SAMPLE_SIZE)
        image_count += sum(int(fold.is_held_out.sum()) for fold in self.validator.folds[:1])
        if config.model["type"] != "Supervised":
            image_count += step_count * (TRAINING_COST + 1) * batch_size["unlabeled"]
            image_count += config.train_cfg.max_epochs * len(splits.unlabeled)
        return overhead_seconds + image_count * self.image_seconds

    def _build_config(self, recipe: Recipe, method: str, length: float, flip: bool = False) -> RunConfig:
        label_count = len(self.validator.splits.labeled)
        return self.options.build_trained_config(self.backbone, recipe, method, label_count, length, flip)

    def _describe_candidate(self, config: RunConfig) -> str:
        return f"{get_backbone_name(config)}, {get_method_name(config)}"

    def _try_config(self, config: RunConfig, fold_count: int) -> Candidate | None:
        if self._approve_runs(config, fold_count):
            return self._score_config(config, fold_count)
        self.comparison.skipped.append(self._describe_candidate(config))
        return None

    def _score_config(self, config: RunConfig, fold_count: int) -> Candidate:
        self.options.log_fn(f"Trying {self._describe_candidate(config)}.")
        self.comparison.candidates.append(Candidate(config, self._score_folds(config, fold_count), self.image_seconds))
        return self.comparison.candidates[-1]

    def _score_folds(self, config: RunConfig, fold_count: int) -> HeldOutScores:
        predict_fold = functools.partial(self.trainer.predict_fold, config, self.load_source(config))
        remaining_seconds = self.budget.remaining_seconds
        scores = self.validator.score_candidate(predict_fold, self._describe_candidate(config), fold_count)
        if scores.fold_count and not _is_frozen(config):  # A frozen run's first fold includes embedding its views.
            seconds = remaining_seconds - self.budget.remaining_seconds
            self._slowdown = max(self._slowdown, seconds / (scores.fold_count * self._estimate_run_seconds(config)))
        return scores


def _is_frozen(config: RunConfig) -> bool:
    return bool(config.model.get("frozen"))
