import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from sawtk.calibration.unknown import UNKNOWN_THRESHOLD
from sawtk.calibration.unknown_fitting import MIN_LABELED_COUNT, Samples, fit_detector

WIDTH = 48


def sample_classes(counts, seed, noise=0.1, num_classes=3):
    """Return samples and labels around one axis per class. Classes from `num_classes` on are unknown."""
    labels = torch.arange(len(counts)).repeat_interleave(torch.tensor(counts))
    generator = torch.Generator().manual_seed(seed)
    features = torch.eye(WIDTH)[labels] + noise * torch.randn(len(labels), WIDTH, generator=generator)
    probabilities = (10 * features[:, :num_classes]).softmax(1)
    return Samples(features, probabilities, 10_000 * seed + torch.arange(len(labels))), labels


def compute_flag_rates(detector, **options):
    """Return the flagged fraction of new images of each of 3 known classes, and of an unknown one."""
    samples, _ = sample_classes([300] * 4, 9, **options)
    scores = detector(samples.features, samples.probabilities.log())
    return (scores >= UNKNOWN_THRESHOLD).float().view(4, -1).mean(1).tolist()


@pytest.mark.parametrize("labeled_counts", [(30, 30, 30), (60, 8, 2), (60, 20, 1)])
@pytest.mark.parametrize("pool_counts", [(0, 0, 0), (300, 60, 10), (10, 60, 300), (100, 100, 100, 200)])
def test_detector_flags_only_the_unknown_class(labeled_counts, pool_counts):
    detector = fit_detector(*sample_classes(labeled_counts, 1, 0.05), sample_classes(pool_counts, 2, 0.05)[0]).detector
    *known_rates, unknown_rate = compute_flag_rates(detector, noise=0.05)
    assert max(known_rates) < (0.2 if 1 in labeled_counts else 0.1)
    assert unknown_rate > 0.95


def test_pool_reveals_an_unknown_class_that_distances_alone_miss():
    labeled = sample_classes([40] * 3, 1, 0.28)
    rates = [
        compute_flag_rates(fit_detector(*labeled, sample_classes(counts, 2, 0.28)[0]).detector, noise=0.28)[-1]
        for counts in ([0] * 4, [150] * 4)
    ]
    assert rates[1] > rates[0] + 0.3


def test_copies_within_a_group_do_not_make_new_images_unknown():
    samples, labels = sample_classes([10] * 3, 1)
    copies = torch.arange(len(labels)).repeat(5)
    detector = fit_detector(samples[copies], labels[copies], samples[:0]).detector
    assert max(compute_flag_rates(detector)[:3]) < 0.05


def test_known_samples_replace_the_distances_of_a_trained_backbone():
    known, _ = sample_classes([30] * 3, 2)
    detector = fit_detector(*sample_classes([30] * 3, 1, noise=0.01), known[:0], known).detector
    assert compute_flag_rates(detector) == pytest.approx([0, 0, 0, 1], abs=0.05)


def test_held_out_score_ignores_the_image_itself():
    samples, labels = sample_classes([30, 30, 30, 1], 1)
    scores = fit_detector(samples, labels.clamp(max=2), samples[:0]).score_held_out(samples)
    assert (scores >= UNKNOWN_THRESHOLD).nonzero().tolist() == [[90]]


def test_too_few_labeled_images_give_no_detector():
    samples, labels = sample_classes([MIN_LABELED_COUNT - 3, 1, 1], 1)
    assert fit_detector(samples, labels, samples[:0]).detector is None


@settings(max_examples=40)
@given(
    counts=st.lists(st.integers(1, 12), min_size=2, max_size=12).filter(lambda counts: sum(counts) >= 10),
    pool_count=st.sampled_from([0, 1, 30]),
    noise=st.sampled_from([0, 0.1, 10]),
    group_count=st.sampled_from([1, 2, 3, 1000]),
    factor=st.sampled_from([0, 1]),
)
def test_scores_are_probabilities_for_degenerate_data(counts, pool_count, noise, group_count, factor):
    labeled, labels = sample_classes(counts, 1, noise, len(counts))
    pool, _ = sample_classes([pool_count] * 3, 2, noise, len(counts))
    labeled, pool = (
        Samples(factor * item.features, item.probabilities, item.group_ids % group_count) for item in (labeled, pool)
    )
    detector_fit = fit_detector(labeled, labels, pool)
    new_scores = detector_fit.detector(nn.functional.normalize(torch.ones(1, WIDTH)), torch.zeros(1, len(counts)))
    scores = torch.cat([detector_fit.score_held_out(labeled), new_scores])
    assert ((scores >= 0) & (scores < 1)).all()
