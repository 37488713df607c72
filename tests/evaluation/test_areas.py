import numpy as np
import pytest

from sawtk.evaluation.areas import score_areas

# The rows are a, b and unknown. The columns are a, b, abstained and unclassified.
AREAS = np.array([[60, 10, 5, 25], [20, 80, 0, 0], [0, 50, 0, 0]], float)


def test_score_areas_counts_abstentions_gaps_and_unknown_classes_as_errors():
    scores = score_areas(AREAS[None], "ab", np.zeros(1, int), 0)
    assert [(item["iou"], item["dice"]) for item in scores["per_class"].values()] == [
        pytest.approx((100 * 60 / 120, 100 * 120 / 180)),
        pytest.approx((100 * 80 / 160, 100 * 160 / 240)),
    ]
    assert (scores["unclassified"], scores["per_class"]["a"]["unclassified"]) == (10, 25)


def test_mean_iou_covers_only_annotated_classes():
    scores = score_areas(AREAS[None] * [[1], [0], [0]], "ab", np.zeros(1, int), 0)
    assert (scores["mean_iou"], scores["per_class"]["b"]["iou"]) == (60, 0)


def test_iou_interval_weights_slides_by_area():
    large_slide = np.array([[900, 100, 0, 0], [0] * 4, [0] * 4])
    small_slide = np.array([[0, 1, 0, 0], [0] * 4, [0] * 4])
    areas = np.array([large_slide, small_slide] * 30)
    lower, upper = score_areas(areas, "ab", np.arange(60), 0)["per_class"]["a"]["iou_interval"]
    assert 75 < lower < 90 < upper < 93


def test_iou_interval_needs_five_groups():
    scores = score_areas(np.array([AREAS] * 8), "ab", np.arange(8) // 2, 0)
    assert scores["per_class"]["a"]["iou_interval"] is None
