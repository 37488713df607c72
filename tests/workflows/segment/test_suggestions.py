import torch

from sawtk.calibration.decision import DecisionRule
from sawtk.slides.grid import TileGrid
from sawtk.workflows.segment.suggestions import select_suggestions

BOXES = TileGrid((0, 0, 110, 20), 20, 10).get_boxes()


def suggest(first_probabilities, count, unknown_indices=()):
    probabilities = torch.full((len(BOXES),), 0.999)
    probabilities[list(first_probabilities)] = torch.tensor(list(first_probabilities.values()))
    unknown_scores = torch.zeros(len(BOXES))
    unknown_scores[list(unknown_indices)] = 0.9
    decisions = DecisionRule()(torch.column_stack([probabilities, 1 - probabilities]), unknown_scores)
    return select_suggestions(BOXES, decisions, None, lambda boxes: torch.eye(len(boxes)), count)


def test_most_uncertain_tiles_that_do_not_overlap_are_selected():
    assert list(suggest({3: 0.5, 4: 0.55, 8: 0.7}, 2)) == [3, 8]


def test_unknown_tiles_get_a_third_of_the_budget():
    suggestions = suggest({3: 0.5, 5: 0.6}, 3, unknown_indices=[0, 9])
    assert list(suggestions) == [0, 3, 5]
    assert "no known class" in suggestions[0]


def test_zero_budget_selects_nothing():
    assert suggest({3: 0.5}, 0) == {}
