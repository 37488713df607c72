"""The metrics of `sawtk evaluate`, against scikit-learn and values computed by hand."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import metrics as reference
from sklearn.calibration import calibration_curve

from sawtk.evaluation.predictions import LabeledPredictions, compare_predictions, score_predictions
from sawtk.evaluation.probability_metrics import compute_calibration_metrics, compute_ranking_metrics


def make_predictions(true_names, probabilities, classes="abc", abstained=(), unknown_score=None, group_ids=None):
    probabilities = np.array(probabilities, float)
    labels = probabilities.argmax(1)
    labels[list(abstained)] = len(classes)
    unknown_score = np.zeros(len(labels)) if unknown_score is None else np.array(unknown_score)
    group_ids = np.arange(len(labels)) if group_ids is None else np.array(group_ids)
    outputs = (labels, probabilities, probabilities.max(1), unknown_score, unknown_score >= 0.5)
    return LabeledPredictions(list(classes), list(true_names), group_ids, *outputs)


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=40))
def test_ranking_metrics_match_scikit_learn_with_ties(pairs):
    scores, is_positive = map(np.array, zip(*pairs, strict=True))
    assume(0 < is_positive.sum() < len(pairs))
    expected = {
        "auroc": 100 * reference.roc_auc_score(is_positive, scores),
        "average_precision": 100 * reference.average_precision_score(is_positive, scores),
    }
    assert compute_ranking_metrics(scores, is_positive) == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc-")), min_size=1, max_size=30))
def test_label_metrics_match_scikit_learn_with_absent_classes_and_abstentions(pairs):
    true_names, predicted_names = map(list, zip(*pairs, strict=True))
    probabilities = np.eye(3)[["abc".find(name) for name in predicted_names]]
    abstained = [index for index, name in enumerate(predicted_names) if name == "-"]
    scores = score_predictions(make_predictions(true_names, probabilities, abstained=abstained), 0)
    expected = reference.precision_recall_fscore_support(
        true_names, predicted_names, labels=list("abc"), zero_division=np.nan
    )
    actual = [[row[key] for row in scores["per_class"].values()] for key in ("precision", "recall", "f1")]
    np.testing.assert_allclose(np.array(actual, float), 100 * np.array(expected[:3]))
    assert scores["bacc"] == pytest.approx(100 * reference.balanced_accuracy_score(true_names, predicted_names))
    assert scores["acc"] == pytest.approx(100 * reference.accuracy_score(true_names, predicted_names))


@given(st.lists(st.tuples(st.integers(0, 20), st.booleans()), min_size=1, max_size=40))
def test_reliability_bins_match_scikit_learn_on_the_bin_edges(pairs):
    twentieths, is_correct = map(np.array, zip(*pairs, strict=True))
    accuracy, confidence = calibration_curve(is_correct, twentieths / 20, n_bins=10, pos_label=True)
    scores = compute_calibration_metrics(twentieths / 20, is_correct)
    counts = [row["count"] for row in scores["reliability"]]
    assert [row["accuracy"] for row in scores["reliability"]] == pytest.approx(100 * accuracy)
    assert scores["ece"] == pytest.approx(100 * np.average(np.abs(accuracy - confidence), weights=counts))


def test_class_auroc_uses_the_class_column_of_the_known_images():
    rng = np.random.default_rng(0)
    names, probabilities = rng.choice(list("abcz"), 80), rng.dirichlet(np.ones(3), 80)
    expected = reference.roc_auc_score(
        names[names != "z"], probabilities[names != "z"], multi_class="ovr", average=None
    )
    scores = score_predictions(make_predictions(names, probabilities), 0)
    assert [row["auroc"] for row in scores["per_class"].values()] == pytest.approx(100 * expected)


def test_abstention_is_an_error_in_accuracy_but_not_in_calibration():
    scores = score_predictions(make_predictions("aabb", [[1, 0], [0.6, 0.4], [0, 1], [1, 0]], "ab", abstained=[1]), 0)
    assert scores["acc"] == 50
    assert scores["abstention"] == pytest.approx({"count": 1, "rate": 25, "acc_of_given_labels": 200 / 3})
    assert scores["ece"] == pytest.approx(100 * (0.4 + 1) / 4)


def test_unknown_classes_are_scored_separately():
    probabilities = [[0.9, 0.1], [0.3, 0.7], [0.8, 0.2], [0.6, 0.4]]
    scores = score_predictions(make_predictions("abzz", probabilities, "ab", unknown_score=[0, 0.1, 0.2, 0.5]), 0)
    expected = {"auroc_confidence": 75, "auroc_unknown_score": 100, "flagged": 50, "known_flagged": 0, "abstained": 0}
    assert scores["unknown"] == {"counts": {"z": 2}, **expected}
    assert (scores["acc"], scores["confusion"]) == (100, [[0, 0, 1], [1, 1, 1], [2, 0, 2]])


def test_four_groups_get_no_intervals():
    predictions = make_predictions("ab" * 20, np.eye(3)[[0, 1] * 20], group_ids=np.arange(40) % 4)
    assert score_predictions(predictions, 0)["intervals"] is None
    assert compare_predictions(predictions, predictions, 0)["bacc"]["beyond_noise"] is None


def test_comparison_matches_classes_by_name():
    first = make_predictions("abbc", np.eye(3)[[0, 1, 1, 2]], "abc")
    second = make_predictions("abbc", np.eye(3)[[1, 1, 1, 0]], "bcd")
    comparison = compare_predictions(first, second, 0)
    assert (comparison["image_count"], comparison["only_model_correct"], comparison["bacc"]["other"]) == (3, 3, 0)
