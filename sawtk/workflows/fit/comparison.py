"""The candidates that `fit` has scored, and the contents of `comparison.json`."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from sawtk.config.schema import RunConfig
from sawtk.errors import SawtkError
from sawtk.evaluation.comparison import UNSCORED, HeldOutScores
from sawtk.evaluation.metrics import compute_scores
from sawtk.structures import DataInfo
from sawtk.workflows.fit.candidates import get_backbone_name, get_method_name
from sawtk.workflows.fit.cross_validation import CrossValidator


@contextlib.contextmanager
def skip_on_error(name: str, log_fn: Callable[[str], object], is_optional: bool = True) -> Iterator[None]:
    """Log the failure of an optional candidate, so that it does not cost the user the models that did work."""
    try:
        yield
    except (SawtkError, torch.OutOfMemoryError) as error:
        if not is_optional:
            raise
        log_fn(f"Continuing without {name}: {error}")


@dataclass(eq=False)
class Candidate:
    """A config with its held-out scores. `image_seconds` is the time that its model needs for one image."""

    config: RunConfig
    scores: HeldOutScores
    image_seconds: float


@dataclass
class Comparison:
    """The first of `candidates` is the baseline of the paired differences.

    Attributes:
        dropped: The names of the candidates that lost on a sample of the labels.
        skipped: The names of the candidates for which there was no time.
    """

    candidates: list[Candidate] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)

    def summarize(self, validator: CrossValidator, selected: Candidate, reason: str, info: DataInfo) -> dict[str, Any]:
        """Return the contents of `comparison.json`, with the selected candidate's scores on the held-out images."""
        held_out, baseline = validator.held_out, self.candidates[0]
        predictions = selected.scores.predictions
        is_scored = predictions != UNSCORED
        rows = [
            {
                "backbone": get_backbone_name(candidate.config),
                "method": get_method_name(candidate.config),
                "bacc": held_out.score_predictions(candidate.scores.predictions),
                "gain": None
                if candidate is baseline
                else held_out.score_predictions(candidate.scores.predictions, baseline.scores.predictions),
                "loss": held_out.compute_loss(candidate.scores),
                "kept": candidate is selected,
            }
            for candidate in (self.candidates if is_scored.any() else [])
        ]
        scores = {}
        if is_scored.any():
            scores = compute_scores(
                np.broadcast_to(held_out.labels, is_scored.shape)[is_scored], predictions[is_scored], info
            )
        return {
            "format_version": 1,
            "backbone": get_backbone_name(selected.config),
            "method": get_method_name(selected.config),
            "reason": reason,
            "candidates": rows,
            "dropped": self.dropped,
            "skipped": self.skipped,
            "seconds_per_image": selected.image_seconds,
            "scored_on": validator.describe_folds(selected.scores.fold_count),
            "scored": selected.scores.scored_count,
            **scores,
        }
