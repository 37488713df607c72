"""IoU and Dice, in percent, from the areas that annotations and a class map share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sawtk.evaluation.bootstrap import GroupBootstrap
from sawtk.evaluation.intervals import has_enough_groups


def score_areas(areas: np.ndarray, classes: Sequence[str], group_ids: np.ndarray, seed: int) -> dict[str, Any]:
    """Return the scores of the areas summed over S slides. The means cover the classes that are annotated.

    Args:
        areas: `[S, K + 1, K + 2]`, by annotated and predicted class. The row K is the classes that the model lacks.
            The column K is its abstentions, and K + 1 is the area without a prediction. All of these are errors.
        group_ids: `[S]`. Slides with the same ID are not independent.
    """
    class_count = len(classes)
    intersections = areas.diagonal(axis1=1, axis2=2)[:, :class_count]
    annotated_areas = areas.sum(2)[:, :class_count]
    unions = annotated_areas + areas.sum(1)[:, :class_count] - intersections
    intervals = _compute_iou_intervals(intersections, unions, group_ids, seed)
    per_class = {}
    for label, name in enumerate(classes):
        union = unions[:, label].sum()
        annotated_area = annotated_areas[:, label].sum()
        iou = float(100 * intersections[:, label].sum() / union) if union else None
        per_class[name] = {
            "iou": iou,
            "dice": None if iou is None else _convert_iou_to_dice(iou),
            "iou_interval": intervals.get(label),
            "dice_interval": list(map(_convert_iou_to_dice, intervals[label])) if label in intervals else None,
            "annotated": float(100 * annotated_area / areas.sum()) if annotated_area else 0.0,
            "unclassified": float(100 * areas[:, label, -1].sum() / annotated_area) if annotated_area else None,
        }
    annotated_scores: list[dict[str, Any]] = [scores for scores in per_class.values() if scores["annotated"]]
    return {
        **{
            f"mean_{key}": float(np.mean([scores[key] for scores in annotated_scores])) if annotated_scores else None
            for key in ("iou", "dice")
        },
        "unclassified": float(100 * areas[..., -1].sum() / areas.sum()) if areas.any() else None,
        "per_class": per_class,
    }


def _convert_iou_to_dice(iou: float) -> float:
    return 200 * iou / (100 + iou)


def _compute_iou_intervals(
    intersections: np.ndarray, unions: np.ndarray, group_ids: np.ndarray, seed: int
) -> dict[int, list[float]]:
    """The IoU of summed areas is the mean of the slides' IoUs, weighted by their unions."""
    slides, labels = np.nonzero(unions)
    if not has_enough_groups(group_ids[slides]):
        return {}
    weights = unions[slides, labels]
    values = intersections[slides, labels] / weights
    bootstrap = GroupBootstrap(values, labels, group_ids[slides], seed, sample_weights=weights)
    return dict(zip(np.unique(labels).tolist(), (100 * bootstrap.compute_class_intervals()).tolist(), strict=True))
