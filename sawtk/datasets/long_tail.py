"""Long-tailed splits of a balanced dataset."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np

from sawtk.errors import SawtkError
from sawtk.options import Count, Range
from sawtk.randomness import SampleRNG, derive_seed


@dataclass
class ClassDistribution:
    """Class counts that decrease geometrically from `head` to `head / ratio`, ordered by `shape`."""

    head: Count
    ratio: Annotated[float, Range(1, 1e300, "a number of at least 1")] = 1
    shape: Literal["long_tail", "uniform", "reversed", "middle", "head_tail"] = "long_tail"

    def compute_counts(self, num_classes: int) -> list[int]:
        """Return the count of each of the K classes. The count at rank r is ⌊head · ratio^(-r / (K - 1))⌋."""
        last_rank = num_classes - 1
        # The epsilon prevents floating-point error from rounding down an exact integer, such as 1000 / 10.
        counts = [math.floor(self.head * self.ratio ** (-rank / last_rank) + 1e-9) for rank in range(num_classes)]
        even_ranks_descending = counts[::2][::-1]
        odd_ranks_ascending = counts[1::2]
        return {
            "long_tail": counts,
            "uniform": [self.head] * num_classes,
            "reversed": counts[::-1],
            "middle": even_ranks_descending + odd_ranks_ascending,
            "head_tail": odd_ranks_ascending + even_ranks_descending,
        }[self.shape]


def split_indices_by_class(
    labels: np.ndarray,
    classes: Sequence[str],
    counts_by_split: Sequence[Sequence[int]],
    seed: int | None,
    reserved_count: int,
) -> list[np.ndarray]:
    """Return disjoint indices into `labels` for each split, followed by the reserved indices.

    Args:
        counts_by_split: For each split, the number of images of each class.
        seed: The seed that selects the images. None selects the first images of each class.
        reserved_count: The number of images to reserve at the end of each class. They are assigned to a split only
            if the class has no other images left.
    """
    split_indices: list[list[np.ndarray]] = [[] for _ in range(len(counts_by_split) + 1)]
    for label, class_name in enumerate(classes):
        indices = np.flatnonzero(labels == label)
        split_ends = np.cumsum([counts[label] for counts in counts_by_split])
        if split_ends[-1] > len(indices):
            raise SawtkError(
                f"The split requires {split_ends[-1]} images of class {class_name!r}, which has {len(indices)}. "
                "Lower data.labeled.head or data.unlabeled.head."
            )
        usable_count = max(len(indices) - reserved_count, split_ends[-1])
        if seed is not None:
            order = SampleRNG(derive_seed("split", seed), indices[:usable_count]).bits().argsort()
            indices[:usable_count] = indices[order]
        class_chunks = [*np.split(indices, split_ends)[:-1], indices[usable_count:]]
        for chunks, chunk in zip(split_indices, class_chunks, strict=True):
            chunks.append(chunk)
    return [np.concatenate(chunks) for chunks in split_indices]
