"""The types that datasets and algorithms exchange."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import torch
from torch import Tensor

Augmentation = Literal["plain", "weak", "strong"]
Batch = dict[str, Tensor]
"""The inputs of each declared view, by name, and one key for each stream that those views use: `labels` (labeled),
`balanced_labels` (balanced), and the pool indices `indices` (unlabeled) and `other_indices` (other)."""


class View(NamedTuple):
    """The declaration of one input batch of a step. Views of one stream contain the same images.

    The `balanced` stream samples labeled images with equal probability for each class. The `other` stream is an
    independent sample of the pool, with the labeled batch size.
    """

    stream: Literal["labeled", "unlabeled", "balanced", "other"]
    augmentation: Augmentation


LABELED = View("labeled", "weak")
WEAK = View("unlabeled", "weak")
STRONG = View("unlabeled", "strong")


@dataclass(frozen=True)
class DataInfo:
    """The metadata of a run's data, which algorithms, balancers and metrics receive as `info`."""

    classes: tuple[str, ...]
    labeled_counts: tuple[int, ...]
    pool_size: int
    labeled_in_pool: int = 0
    """The number of labeled images that are appended to the pool."""
    labeled_batch: int = 64
    """The labeled batch size, summed over all processes."""
    unlabeled_batch: int = 64
    """The unlabeled batch size, summed over all processes."""
    image_size: int = 32
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)
    has_pixels: bool = True
    """False when batches hold the cached features of a frozen backbone."""

    @property
    def num_classes(self) -> int:
        return len(self.classes)

    @property
    def unlabeled_count(self) -> int:
        """The number of pool images without a label. They have the lowest pool indices."""
        return self.pool_size - self.labeled_in_pool

    @property
    def counts(self) -> Tensor:
        """`[K]`: `labeled_counts` as a float tensor."""
        return torch.tensor(self.labeled_counts, dtype=torch.float32)

    @property
    def prior(self) -> Tensor:
        """`[K]`: π, the fraction of the labeled images in each class."""
        return self.counts / self.counts.sum()

    @property
    def uniform(self) -> Tensor:
        """`[K]`: the uniform class prior, as a new tensor."""
        return torch.full((self.num_classes,), 1 / self.num_classes)


class Predictions(NamedTuple):
    """The predicted label `[N]` of each image of a split, and its probability `[N]`."""

    labels: Tensor
    confidence: Tensor
