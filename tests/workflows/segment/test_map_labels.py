import pytest
import torch

from sawtk.calibration.decision import DecisionRule, Thresholds
from sawtk.workflows.segment.labels import build_legend, compute_map_labels


@pytest.mark.parametrize(("recall_threshold", "expected"), [(torch.inf, [0, 2, 3, 3]), (0.7, [0, 2, 3, 1])])
def test_unknown_replaces_every_label_except_that_of_a_recall_target(recall_threshold, expected):
    thresholds = Thresholds(torch.tensor([torch.inf, recall_threshold]), torch.tensor([0.6, 0.6]))
    probabilities = torch.tensor([[0.9, 0.1], [0.5, 0.5], [0.9, 0.1], [0.2, 0.8]])
    decisions = DecisionRule(None, thresholds)(probabilities, torch.tensor([0, 0, 0.9, 0.9]))
    assert compute_map_labels(decisions, thresholds).tolist() == expected


def test_legend_has_distinct_names_and_colors():
    legend = build_legend(["(unknown)", *map(str, range(1499))])
    assert len(set(legend.values())) == 1502
    assert list(legend)[-2:] == ["(uncertain)", "((unknown))"]
