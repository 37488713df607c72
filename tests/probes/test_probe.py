import numpy as np
import pytest
import torch

from sawtk.datasets.folds import sample_stratified
from sawtk.probes.calibration import fit_calibration
from sawtk.probes.probe import LabeledFeatures, fit_probe
from sawtk.probes.ridge import RidgeSystem
from sawtk.probes.self_training import train_on_pool


def make_features(counts, separation, width=40, seed=0):
    """Return Gaussian classes whose means are `separation` apart along the first axis, and their labels."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    features = torch.randn(len(labels), width, generator=torch.Generator().manual_seed(seed))
    features[:, 0] += separation * labels
    return features, labels


def build_data(features, labels, group_ids=None):
    group_ids = np.arange(len(labels)) if group_ids is None else group_ids
    return LabeledFeatures(features, labels, group_ids, int(labels.max()) + 1)


def compute_recalls(logits, labels):
    return torch.bincount(labels, (logits.argmax(1) == labels).float()) / torch.bincount(labels)


@pytest.mark.parametrize("width", [3, 30], ids=["primal", "dual"])
@pytest.mark.parametrize("held_out_count", [0, 4])
def test_ridge_solves_the_normal_equations_of_the_remaining_rows(width, held_out_count):
    features, labels = make_features([6, 6], 1, width)
    targets, weights = torch.eye(2)[labels], torch.linspace(0.5, 2, 12)
    is_held_out = torch.arange(12) < held_out_count
    head = RidgeSystem(features, targets, weights, 0.7).solve(is_held_out)
    residuals = (weights * ~is_held_out)[:, None] * (targets - 0.5 - head(features))
    torch.testing.assert_close(residuals.T @ features, 0.7 * head.weight, atol=1e-4, rtol=0)
    torch.testing.assert_close(residuals.sum(0), 0.7 * head.bias, atol=1e-4, rtol=0)


def test_uninformative_and_constant_blocks_get_no_weight():
    features, labels = make_features([40, 40], 4, width=5)
    blocks = [make_features([40, 40], 0, seed=1)[0], features, torch.ones(80, 3)]
    assert fit_probe(build_data(torch.cat(blocks, 1), labels), [40, 5, 3]).block_weights == [0, 1, 0]


def test_block_that_only_identifies_the_groups_gets_no_weight():
    features, labels = make_features([40, 40], 3, width=5)
    group_ids = np.arange(80) // 4
    group_features = make_features([10, 10], 0, seed=1)[0][group_ids]
    data = build_data(torch.cat([group_features, features], 1), labels, group_ids)
    assert fit_probe(data, [40, 5]).block_weights == [0, 1]


def test_head_for_unscaled_features_equals_the_probe():
    features, labels = make_features([20, 20], 3)
    probe = fit_probe(build_data(100 * features + 7, labels), [10, 30])
    torch.testing.assert_close(probe.build_head()(100 * features + 7), probe(100 * features + 7), atol=1e-3, rtol=0)


def test_rare_class_between_two_others_is_predicted():
    probe = fit_probe(build_data(*make_features([150, 15, 150], 3, width=10)), [10])
    features, labels = make_features([500, 500, 500], 3, width=10, seed=1)
    assert compute_recalls(probe(features), labels).min() > 0.6


def test_confidence_matches_the_accuracy():
    probe = fit_probe(build_data(*make_features([150, 150], 1.5)), [40])
    features, labels = make_features([2000, 2000], 1.5, seed=1)
    confidence = probe(features).softmax(1).amax(1).mean()
    assert abs(confidence - compute_recalls(probe(features), labels).mean()) < 0.05


def test_calibration_preserves_a_class_without_held_out_images():
    labels = torch.arange(40) % 2
    assert fit_calibration(torch.eye(3)[labels] - 1 / 3, labels)(torch.eye(3) - 1 / 3).argmax(1).tolist() == [0, 1, 2]


@pytest.mark.parametrize("counts", [[1, 1], [1, 2], [40, 1]])
@pytest.mark.parametrize("is_one_group", [False, True])
def test_classes_with_one_image_are_learned(counts, is_one_group):
    features, labels = make_features(counts, 50, width=4)
    data = build_data(features, labels, np.zeros(len(labels), int) if is_one_group else None)
    assert fit_probe(data, [2, 2])(features).argmax(1).equal(labels)


def test_pool_raises_the_accuracy_of_few_labels_on_clustered_features():
    def make_clusters(counts, seed):
        features, labels = make_features(counts, 0, width=100, seed=seed)
        return features + 0.35 * labels[:, None], labels

    data = build_data(*make_clusters([4, 4], seed=0))
    teacher = fit_probe(data, [100])
    student = train_on_pool(teacher, data, make_clusters([400, 400], seed=1)[0])
    features, labels = make_clusters([1000, 1000], seed=2)
    assert compute_recalls(student(features), labels).mean() > compute_recalls(teacher(features), labels).mean() + 0.01


def test_pool_does_not_raise_the_mean_confidence():
    labels = torch.arange(20).repeat(35)
    features = 3 * torch.eye(40)[labels] + torch.randn(700, 40, generator=torch.Generator().manual_seed(0))
    data, pool = build_data(features[:100], labels[:100]), features[100:]
    teacher = fit_probe(data, [40])
    confidences = [probe(pool).softmax(1).amax(1).mean() for probe in (train_on_pool(teacher, data, pool), teacher)]
    assert float(confidences[0]) == pytest.approx(float(confidences[1]), abs=0.02)


def test_stratified_samples_are_balanced_and_nested():
    labels = np.repeat([0, 1, 2], [100, 50, 3])
    small_sample, large_sample = sample_stratified(labels, 23), sample_stratified(labels, 63)
    assert np.bincount(labels[small_sample]).tolist() == [10, 10, 3]
    assert set(small_sample) < set(large_sample)
