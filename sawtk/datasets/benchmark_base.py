"""Splits a public, balanced dataset into a long-tailed labeled split, a pool and an evaluation split."""

import pickle
import zlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from sawtk.datasets.dataset import NO_LABEL, Dataset, Split, Splits
from sawtk.datasets.download import download_dataset
from sawtk.datasets.long_tail import ClassDistribution, split_indices_by_class
from sawtk.errors import SawtkError, summarize_error
from sawtk.options import Count, to_dataclass
from sawtk.randomness import SampleRNG, derive_seed

COPY_CHUNK_ROWS = 4096


class RawDataset(NamedTuple):
    """The contents of a benchmark's files: (images, labels) pairs, and optionally images that have no label."""

    classes: tuple[str, ...]
    train: tuple[np.ndarray, np.ndarray]
    test: tuple[np.ndarray, np.ndarray]
    unlabeled: np.ndarray | None = None


class Benchmark(Dataset):
    """The base class of public datasets. A subclass declares its files and implements `read_raw_dataset`.

    Args:
        labeled: The class counts of the labeled split, a `ClassDistribution` as a dict.
        unlabeled: The class counts of the pool. None uses the dataset's own unlabeled images, if it has any.
        root: The parent of the dataset's directory, in torchvision's layout.
        split_seed: The seed that selects the images. None selects the first images of each class.
        class_seed: The seed that permutes the counts among the classes. None keeps the dataset's order.
        evaluate_on: The evaluation split. `dev`, for tuning, is the last tenth of each training class.
        eval_per_class: The maximum number of evaluation images per class.
    """

    directory_name: str = ""
    """The dataset's directory, relative to `root`."""
    files: list[str]
    """The names of the required files in that directory."""
    archives: dict[str, str]
    """The MD5 checksum of each archive to download, by URL."""

    def __init__(
        self,
        labeled: ClassDistribution,
        unlabeled: ClassDistribution | None = None,
        root: str = "data",
        split_seed: int | None = None,
        class_seed: int | None = None,
        evaluate_on: Literal["test", "dev"] = "test",
        eval_per_class: Count | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.distributions = [
            to_dataclass(ClassDistribution, config) if config else None for config in (labeled, unlabeled)
        ]
        self.directory = Path(root).expanduser() / self.directory_name
        self.split_seed = split_seed
        self.class_seed = class_seed
        self.evaluate_on = evaluate_on
        self.eval_per_class = eval_per_class

    def read_raw_dataset(self) -> RawDataset:
        raise NotImplementedError

    def load(self) -> Splits:
        download_dataset(self.archives, self.directory, self.files)
        try:
            raw_dataset = self.read_raw_dataset()
        except (OSError, EOFError, ValueError, LookupError, AttributeError, zlib.error, pickle.PickleError) as error:
            raise SawtkError(
                f"A file in {self.directory} is corrupt or has an unexpected format: {summarize_error(error)} "
                "Move or delete the directory to download the dataset again."
            ) from error
        selections = self._select_splits(raw_dataset)
        end_rows = np.cumsum([len(source_rows) for _, source_rows, _ in selections])
        images = np.empty((end_rows[-1], *selections[0][0].shape[1:]), np.uint8)
        splits = []
        for (source_images, source_rows, labels), end_row in zip(selections, end_rows, strict=True):
            rows = np.arange(end_row - len(source_rows), end_row)
            for start in range(0, len(rows), COPY_CHUNK_ROWS):
                chunk = slice(start, start + COPY_CHUNK_ROWS)
                images[rows[chunk]] = source_images[source_rows[chunk]]
            splits.append(Split(rows, labels.astype(np.int64)))
        labeled, unlabeled, val = splits
        digest = f"{zlib.crc32(images.data):08x}"
        return Splits(raw_dataset.classes, images, labeled, unlabeled, val, self.evaluate_on, digest)

    def _select_splits(self, raw_dataset: RawDataset) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Return (source images, selected rows, their labels) for the labeled, unlabeled and evaluation splits."""
        images, labels = raw_dataset.train
        num_classes = len(raw_dataset.classes)
        class_order = np.arange(num_classes)
        if self.class_seed is not None:
            class_order = SampleRNG(derive_seed("classes", self.class_seed), class_order).bits().argsort()
        counts_by_split = [
            np.array(distribution.compute_counts(num_classes) if distribution else [0] * num_classes)[
                class_order
            ].tolist()
            for distribution in self.distributions
        ]
        labeled_rows, pool_rows, dev_rows = split_indices_by_class(
            labels, raw_dataset.classes, counts_by_split, self.split_seed, len(labels) // num_classes // 10
        )
        unlabeled = (images, pool_rows, labels[pool_rows])
        if raw_dataset.unlabeled is not None:
            pool_rows = np.arange(len(raw_dataset.unlabeled))
            unlabeled = (raw_dataset.unlabeled, pool_rows, np.full(len(pool_rows), NO_LABEL))
        val_images, val_labels = raw_dataset.train if self.evaluate_on == "dev" else raw_dataset.test
        val_rows = dev_rows if self.evaluate_on == "dev" else np.arange(len(val_labels))
        rows_by_class = [val_rows[val_labels[val_rows] == label][: self.eval_per_class] for label in range(num_classes)]
        for class_name, class_rows in zip(raw_dataset.classes, rows_by_class, strict=True):
            if self.evaluate_on == "dev" and not len(class_rows):
                raise SawtkError(
                    f"data.evaluate_on is 'dev', but the split leaves no dev image of class {class_name!r}. "
                    "Lower data.labeled.head or data.unlabeled.head, or use 'test'."
                )
        val_rows = np.concatenate(rows_by_class)
        return [(images, labeled_rows, labels[labeled_rows]), unlabeled, (val_images, val_rows, val_labels[val_rows])]
