import dataclasses

import numpy as np
import torch

from sawtk.datasets.dataset import NO_LABEL
from sawtk.structures import View


def test_pool_ends_with_the_labeled_images(source):
    assert source.pool.rows[len(source.splits.unlabeled) :].tolist() == source.splits.labeled.rows.tolist()


def test_info_counts_the_labeled_images_in_the_pool(source):
    assert source.info.labeled_in_pool == len(source.splits.labeled)


def test_digest_depends_on_the_labels(source):
    relabeled_split = dataclasses.replace(source.splits.labeled, labels=3 - source.splits.labeled.labels)
    assert source.with_splits(dataclasses.replace(source.splits, labeled=relabeled_split)).digest != source.digest


def test_create_loader_adds_promoted_images_to_the_labeled_stream(source):
    promoted_labels = np.full(len(source.pool), NO_LABEL)
    promoted_labels[0] = 3
    promoted_image = torch.from_numpy(source.splits.images[source.pool.rows[0]])
    loader = source.create_loader(7, {"labeled": View("labeled", "plain")}, promoted_labels)
    actual_labels = set()
    for batch in map(loader.get_batch, range(5)):
        is_promoted = (batch["labeled"] == promoted_image).flatten(1).all(1)
        actual_labels.update(batch["labels"][is_promoted].tolist())
    assert actual_labels == {3}
