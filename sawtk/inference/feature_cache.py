"""Serves the cached features of a frozen encoder as model inputs."""

import dataclasses

import numpy as np
from torch import Tensor

from sawtk.datasets import ImageSource, Source
from sawtk.datasets.dataset import RowStore
from sawtk.inference.embedding import Embedder
from sawtk.models import Encoder
from sawtk.randomness import SampleRNG
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.preparation import prepare_model
from sawtk.structures import Augmentation, DataInfo

MAX_IN_MEMORY_BYTES = 2**28
"""A larger feature table is read from disk for each batch."""


class FeatureCache:
    """The features of `data.cached_views` views per image, computed when a split is first read.

    The first weak view is the plain image.
    """

    def __init__(self, images: ImageSource, encoder: Encoder, device_config: DeviceConfig) -> None:
        self.embedder = Embedder(images, encoder, device_config)
        self.encoder = prepare_model(encoder, device_config)
        self.images = images
        splits = images.splits
        pool_rows = (splits.unlabeled + splits.withheld).rows
        self._split_rows = {"labeled": splits.labeled.rows, "unlabeled": pool_rows, "val": splits.val.rows}
        self._split_ids = np.empty(len(splits.images), int)
        self._indices_in_split = np.empty(len(splits.images), int)
        for split_id, rows in enumerate(self._split_rows.values()):
            self._split_ids[rows] = split_id
            self._indices_in_split[rows] = np.arange(len(rows))
        self._tables: dict[tuple[str, str], RowStore] = {}

    def read_features(self, rows: np.ndarray, augmentation: Augmentation, view_selectors: np.ndarray) -> np.ndarray:
        """Return features `[N, D]`. Each of `view_selectors`, `[N]` in [0, 1), selects one of its image's views."""
        features = np.empty((len(rows), self.encoder.num_features), np.float16)
        for split_id, (split_name, split_rows) in enumerate(self._split_rows.items()):
            if (is_in_split := self._split_ids[rows] == split_id).any():
                table = self._load_table(split_name, augmentation)
                view_indices = (view_selectors[is_in_split] * (len(table) // len(split_rows))).astype(int)
                image_indices = self._indices_in_split[rows[is_in_split]]
                features[is_in_split] = table[view_indices * len(split_rows) + image_indices]
        return features

    def _load_table(self, split_name: str, augmentation: Augmentation) -> RowStore:
        """Return a split's features `[views * images, D]`, ordered by view and then by image."""
        if (split_name, augmentation) not in self._tables:
            cached_views = self.images.dataset.cached_views
            weak_view_count = cached_views.labeled if split_name == "labeled" else cached_views.weak
            views: list[tuple[Augmentation, int]] = [("plain", 0)]
            if augmentation == "weak":
                views += [("weak", view_index) for view_index in range(1, weak_view_count)]
            elif augmentation == "strong":
                views = [("strong", view_index) for view_index in range(cached_views.strong)]
            table = self.embedder.select_features(
                [key for view in views for key in self._embed_view(split_name, *view)]
            )
            byte_count = np.dtype(np.float16).itemsize * len(table) * self.encoder.num_features
            self._tables[split_name, augmentation] = table[:] if byte_count <= MAX_IN_MEMORY_BYTES else table
        return self._tables[split_name, augmentation]

    def _embed_view(self, split_name: str, augmentation: Augmentation, view_index: int) -> list[str]:
        """Cache the missing features of one view of a split's images, and return each image's cache key."""
        rows = self._split_rows[split_name]
        keys = self.embedder.build_keys(rows, augmentation, view_index)
        if augmentation == "strong":
            # An image's digest decides whether it gets a strong view, so that adding images changes no decision.
            digest_limit = self.images.dataset.cached_views.strong_share * 16**4
            has_view = np.array([int(key[:4], 16) < digest_limit for key in keys], bool)
            keys = np.where(has_view, keys, self._embed_view(split_name, "plain", 0)).tolist()
            rows = rows[has_view]
        self.embedder.embed_rows(rows, augmentation, view_index)
        return keys


class FeatureSource(Source):
    """A source whose inputs are cached features `[N, D]`. The folds of one dataset use the same cache."""

    def __init__(self, feature_cache: FeatureCache) -> None:
        images = feature_cache.images
        super().__init__(images.dataset, images.splits, images.device)
        self.feature_cache = feature_cache
        self.encoder = feature_cache.encoder

    def load_inputs(self, rows: np.ndarray, augmentation: Augmentation, rng: SampleRNG) -> Tensor:
        return self.to_device(self.feature_cache.read_features(rows, augmentation, rng.uniform()))

    @property
    def digest(self) -> str:
        return f"{super().digest}-{self.feature_cache.embedder.weights_digest:x}"

    @property
    def info(self) -> DataInfo:
        return dataclasses.replace(super().info, image_size=self.encoder.image_size, has_pixels=False)
