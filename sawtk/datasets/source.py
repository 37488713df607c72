"""Loads the rows of a dataset's splits as model inputs."""

import copy
import zlib
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from sawtk.datasets.dataset import NO_LABEL, Dataset, Split, Splits
from sawtk.datasets.loader import BatchLoader, build_streams
from sawtk.errors import SawtkError
from sawtk.randomness import SampleRNG, derive_seed
from sawtk.structures import Augmentation, DataInfo, View
from sawtk.transforms.image_subset import copy_to_device


class Source:
    """The splits of a dataset as model inputs on a device. It is immutable, and a subclass implements `load_inputs`."""

    encoder: Any = None
    """The frozen encoder that computed the inputs, if they are cached features."""

    def __init__(self, dataset: Dataset, splits: Splits, device: torch.device) -> None:
        self.dataset = dataset
        self.splits = splits
        self.device = device

    @property
    def uses_cached_features(self) -> bool:
        return self.encoder is not None

    def load_inputs(self, rows: np.ndarray, augmentation: Augmentation, rng: SampleRNG) -> Tensor:
        """Return the augmented inputs of `rows` on `device`: uint8 images `[N, H, W, 3]`, or features `[N, D]`."""
        raise NotImplementedError

    def load_plain_inputs(self, rows: np.ndarray) -> Tensor:
        """Return the inputs of `rows` without augmentation, as used for evaluation."""
        return self.load_inputs(rows, "plain", SampleRNG(0, rows))

    def with_splits(self, splits: Splits) -> Self:
        """Return a shallow copy with different `splits` of the same images."""
        source = copy.copy(self)
        source.splits = splits
        return source

    @property
    def pool(self) -> Split:
        """The unlabeled images, followed by the labeled images if the dataset sets `pool_includes_labeled`."""
        splits = self.splits
        return splits.unlabeled + splits.labeled if self.dataset.pool_includes_labeled else splits.unlabeled

    @property
    def example_input(self) -> Tensor:
        """The plain input of the first labeled image."""
        return self.load_plain_inputs(self.splits.labeled.rows[:1])[0]

    @property
    def info(self) -> DataInfo:
        splits = self.splits
        return DataInfo(
            splits.classes,
            tuple(splits.counts),
            pool_size=len(self.pool),
            labeled_in_pool=len(self.pool) - len(splits.unlabeled),
            labeled_batch=self.dataset.batch_size.labeled,
            unlabeled_batch=self.dataset.batch_size.unlabeled,
            image_size=len(self.example_input),
            mean=self.dataset.mean,
            std=self.dataset.std,
        )

    @property
    def digest(self) -> str:
        """A hash of the images, splits, labels and class names."""
        splits = self.splits
        arrays = [splits.labeled.rows, splits.labeled.labels, splits.unlabeled.rows, splits.val.rows, splits.val.labels]
        checksums = [zlib.crc32(array.tobytes()) for array in arrays]
        return f"{derive_seed(splits.digest, *splits.classes, *checksums):x}"

    def create_loader(
        self, seed: int, views: Mapping[str, View], promoted_labels: np.ndarray | None = None
    ) -> BatchLoader:
        """Return the batch loader of one stage.

        Args:
            views: The views that each batch holds, by name.
            promoted_labels: `[M]`, the label of each pool image to add to the labeled images, or else `NO_LABEL`.
        """
        input_shape = self.example_input.shape
        if not self.uses_cached_features:
            self._check_view_shapes(views, input_shape)
        labeled = self.splits.labeled
        if promoted_labels is not None:
            labeled += Split(self.pool.rows, promoted_labels)[promoted_labels != NO_LABEL]
        streams = build_streams(labeled, self.pool, self.dataset.batch_size)
        return BatchLoader(seed, views, streams, self.load_inputs, input_shape.numel(), self.device)

    def to_device(self, array: np.ndarray) -> Tensor:
        return copy_to_device(array, self.device)

    def _check_view_shapes(self, views: Mapping[str, View], plain_shape: torch.Size) -> None:
        rows = self.splits.labeled.rows[:1]
        for view in views.values():
            shape = self.load_inputs(rows, view.augmentation, SampleRNG(0, rows))[0].shape
            if shape != plain_shape:
                raise SawtkError(
                    f"The {view.augmentation} views are {shape[0]} px, expected {plain_shape[0]} px as in plain. "
                    "Put the same Resize in every list of data.views."
                )


class ImageSource(Source):
    """A source of images. An in-memory array is copied to the GPU once if it needs under a third of the free memory."""

    def __init__(self, dataset: Dataset, splits: Splits, device: torch.device) -> None:
        super().__init__(dataset, splits, device)
        self._device_images: Tensor | None = None
        if device.type == "cuda" and isinstance(splits.images, np.ndarray):
            free_bytes, _ = torch.cuda.mem_get_info(device)
            if splits.images.nbytes < free_bytes // 3:
                self._device_images = torch.from_numpy(splits.images).to(device)

    def load_inputs(self, rows: np.ndarray, augmentation: Augmentation, rng: SampleRNG) -> Tensor:
        if self._device_images is None:
            images = self.to_device(self.splits.images[rows])
        else:
            images = self._device_images[self.to_device(rows)]
        return self.dataset.transforms[augmentation](images, rng)
