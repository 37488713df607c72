"""Summarizes a trained model's predictions on the unlabeled images, in one pass and in bounded memory."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from sawtk.calibration.decision import DecisionRule
from sawtk.calibration.deployed import DeployedModel
from sawtk.calibration.prior_estimation import PriorEstimate, estimate_prior
from sawtk.calibration.state import Calibration
from sawtk.calibration.unknown import UNKNOWN_THRESHOLD, UnknownDetector
from sawtk.datasets import Source, Splits
from sawtk.inference import acquisition
from sawtk.inference.acquisition import PoolSample, Reservoir
from sawtk.inference.bag_source import BagSource
from sawtk.inference.evaluator import iter_row_outputs
from sawtk.inference.evidence import EvidenceExample, build_evidence_examples
from sawtk.inference.review import ReviewItem, build_review_item
from sawtk.models import Classifier
from sawtk.randomness import SampleRNG

MAX_EXAMPLES = 8
MAX_CLUSTERED_COUNT = 600
MIN_LOOSE_FRACTION = 0.05
"""Up to this fraction of a pool without unknown classes is flagged by chance."""
MIN_CANDIDATE_COUNT = 2000
"""The images to label are selected from a sample of this many, or of twice the budget, weighted by priority."""
MAX_PRIOR_SAMPLE_SIZE = 50_000
MAX_PRIOR_SAMPLE_VALUES = 2**23


@dataclass(frozen=True)
class Cluster:
    """Pool images that resemble each other and no class. `size` is estimated if the pool has many unknown images."""

    size: int
    examples: list[ReviewItem]
    is_loose: bool = False
    """These are the unknown images that are in no other cluster, and need not resemble each other."""


@dataclass(frozen=True)
class PoolSummary:
    """The parts of a report that need the run's images.

    Attributes:
        predicted_counts: The number of unlabeled images that the model assigns to each class, without unknown ones.
        unknown_count: The number of those that seem to be of none of the classes.
        estimate: The class fractions of the other images, corrected for the model's errors. It needs a calibration.
        true_counts: The true numbers, if the dataset has a label for every unlabeled image.
        suggestions: The images to label next.
        example_views: Per augmentation, the same labeled images after its transforms, `[N, H, W, 3]`.
            It is empty for precomputed features.
        evidence: For a model that pools tiles, the tiles that speak for the labels of a few labeled images.
    """

    predicted_counts: list[int]
    example_views: dict[str, np.ndarray]
    unknown_count: int = 0
    estimate: PriorEstimate | None = None
    true_counts: list[int] | None = None
    suggestions: list[ReviewItem] = field(default_factory=list)
    clusters: list[Cluster] = field(default_factory=list)
    evidence: list[EvidenceExample] = field(default_factory=list)

    def list_estimated_counts(self) -> list[list[int]]:
        """Return each class's estimated count with its bounds or, without an estimate, its predicted count."""
        if self.estimate is None:
            return [[count] for count in self.predicted_counts]
        return (sum(self.predicted_counts) * torch.stack(list(self.estimate), 1)).round().long().tolist()


@torch.no_grad()
def summarize_pool(
    classifier: Classifier, calibration: Calibration | None, source: Source, label_budget: int
) -> PoolSummary:
    """Classify the unlabeled images, and select `label_budget` of them. All processes must call it."""
    splits = source.splits
    num_classes = len(splits.classes)
    rows = np.sort((splits.unlabeled + splits.withheld).rows)
    evidence = build_evidence_examples(classifier, source) if isinstance(source, BagSource) else []
    example_views = _build_example_views(source) if splits.has_pixels and not evidence else {}
    if not len(rows):
        return PoolSummary([0] * num_classes, example_views, evidence=evidence)
    model = DeployedModel(classifier, calibration, DecisionRule()).to(source.device)
    labeled_counts = torch.tensor(splits.counts).float()
    candidates = Reservoir(max(MIN_CANDIDATE_COUNT, 2 * label_budget))
    unknown = Reservoir(MAX_CLUSTERED_COUNT)
    known = Reservoir(min(MAX_PRIOR_SAMPLE_SIZE, MAX_PRIOR_SAMPLE_VALUES // num_classes))
    counts = torch.zeros(num_classes, dtype=torch.long)
    start = 0
    for features in iter_row_outputs(classifier.encoder, source, rows):
        probabilities, _, unknown_score, labels = (tensor.cpu() for tensor in model.classify_features(features))
        features = features[:, : classifier.encoder.block_sizes[0]]
        batch = PoolSample(start + torch.arange(len(features)), features.cpu(), probabilities, unknown_score)
        start += len(features)
        is_known = unknown_score < UNKNOWN_THRESHOLD
        counts += labels[is_known].bincount(minlength=num_classes)
        candidates.add_batch(batch, acquisition.compute_priorities(batch, labeled_counts))
        unknown.add_batch(batch, ~is_known)
        known.add_batch(batch._replace(features=batch.features[:, :0]), is_known)

    unknown_count = len(rows) - int(counts.sum())
    clusters: list[Cluster] = []
    suggestions: list[ReviewItem] = []
    if calibration and calibration.detector:
        arguments = (unknown.collect_sample(), unknown_count, label_budget)
        clusters, suggestions = _summarize_clusters(calibration.detector, splits, rows, *arguments)
    sample = candidates.collect_sample()
    sample = sample.select(torch.from_numpy(~np.isin(rows[sample.indices.numpy()], [item.row for item in suggestions])))
    selected = acquisition.select_informative(sample, labeled_counts, label_budget - len(suggestions))
    suggestions += _build_items(splits, rows, sample, selected)
    estimate = None
    if calibration and len(calibration.held_out.labels) and counts.any():
        estimate = estimate_prior(known.collect_sample().probabilities, calibration.held_out)
    true_counts = _count_true_labels(splits)
    return PoolSummary(
        counts.tolist(), example_views, unknown_count, estimate, true_counts, suggestions, clusters, evidence
    )


def _summarize_clusters(
    detector: UnknownDetector,
    splits: Splits,
    rows: np.ndarray,
    sample: PoolSample,
    unknown_count: int,
    label_budget: int,
) -> tuple[list[Cluster], list[ReviewItem]]:
    """Return the clusters in a `sample` of the unknown images, and the images of them to label."""
    member_indices = acquisition.find_clusters(
        detector.normalize_features(sample.features), float(detector.class_similarity)
    )
    tight_count = len(member_indices)
    is_loose = torch.ones(len(sample.indices), dtype=torch.bool)
    for indices in member_indices:
        is_loose[indices] = False
    loose_count = int(is_loose.sum())
    if loose_count >= max(
        acquisition.MIN_CLUSTER_SIZE, MIN_LOOSE_FRACTION * len(rows) * len(is_loose) / max(unknown_count, 1)
    ):
        member_indices.append(is_loose.nonzero()[:, 0])
    pick_count = acquisition.count_cluster_picks(len(member_indices), label_budget)
    clusters = []
    for number, indices in enumerate(member_indices, 1):
        # The examples are evenly spread over the half of the cluster that is nearest to its center.
        examples = indices[:: max(1, len(indices) // (2 * MAX_EXAMPLES))][:MAX_EXAMPLES]
        size = round(len(indices) * unknown_count / len(sample.indices))
        clusters.append(Cluster(size, _build_items(splits, rows, sample, examples, number), number > tight_count))
    return clusters, [item for cluster in clusters for item in cluster.examples[:pick_count]][:label_budget]


def _build_items(
    splits: Splits, rows: np.ndarray, sample: PoolSample, indices: Tensor, cluster: int | None = None
) -> list[ReviewItem]:
    sample = sample.select(indices)
    probabilities, labels = sample.probabilities.max(1)
    entries = zip(
        sample.indices.tolist(), labels.tolist(), (probabilities * (1 - sample.unknown_score)).tolist(), strict=True
    )
    return [
        build_review_item(splits, int(rows[index]), splits.classes[label], confidence, cluster=cluster)
        for index, label, confidence in entries
    ]


def _count_true_labels(splits: Splits) -> list[int] | None:
    labels = splits.unlabeled.labels
    if len(labels) == 0 or (labels < 0).any():
        return None
    return np.bincount(labels, minlength=len(splits.classes)).tolist()


def _build_example_views(source: Source) -> dict[str, np.ndarray]:
    """Apply each augmentation to up to `MAX_EXAMPLES` evenly spaced labeled images."""
    labeled = source.splits.labeled
    rows = labeled.rows[np.linspace(0, len(labeled) - 1, min(MAX_EXAMPLES, len(labeled))).astype(int)]
    images = torch.from_numpy(source.splits.images[rows])
    return {
        augmentation: source.dataset.transforms[augmentation](images, SampleRNG(0, rows)).numpy()
        for augmentation in ("plain", "weak", "strong")
        if augmentation == "plain" or getattr(source.dataset.views, augmentation)
    }
