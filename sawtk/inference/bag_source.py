"""Serves one row of pooled tile features per large image as model inputs."""

import dataclasses
import functools
import itertools
import json

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from sawtk.backbones.tile_pooling import PooledEnsemble
from sawtk.datasets import ImageSource, Source, Split
from sawtk.datasets.image_files import ImageFiles
from sawtk.datasets.large_image_files import LargeImageFiles
from sawtk.errors import SawtkError
from sawtk.inference.embedding import Embedder, compute_weights_checksum
from sawtk.inference.evaluator import get_batch_size
from sawtk.inference.feature_cache import MAX_IN_MEMORY_BYTES
from sawtk.models import Encoder
from sawtk.probes.attention import fit_attention
from sawtk.randomness import SampleRNG, derive_seed
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.preparation import prepare_model
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.bags import BagReader
from sawtk.structures import Augmentation, DataInfo


class TileFeatures:
    """The features of each image's tiles, in the feature cache. `encoder` has a `PooledEnsemble`.

    Attributes:
        computed_count: The number of tiles that were not in the cache.
    """

    def __init__(self, images: ImageSource, encoder: Encoder, device_config: DeviceConfig) -> None:
        self.images = images
        self.embedder = Embedder(images, encoder, device_config)
        self.reader = create_bag_reader(images, BagTiling.from_dict(encoder.backbone.tiling))
        self.computed_count = 0
        self._batch_size = get_batch_size(3 * encoder.image_size**2, images.device)
        self._embed_bag = functools.cache(self._embed_missing_tiles)
        self._bags: dict[int, np.ndarray] = {}
        self._byte_count = 0

    def get_path(self, row: int) -> str:
        assert self.images.splits.names
        return self.images.splits.names[row]

    def embed_rows(self, rows: np.ndarray) -> int:
        """Cache the missing features of the images `rows`, and return their number of tiles."""
        progress_bar = tqdm(rows.tolist(), "embedding tiles", unit="image", leave=False, disable=None, delay=1)
        return sum(len(self._embed_bag(row)) for row in progress_bar)

    def read_bag(self, row: int) -> Tensor:
        """Return the features `[T, D]` of one image's tiles."""
        if (features := self._bags.get(row)) is None:
            features = self.embedder.select_features(self._embed_bag(row))[:]
            self._byte_count += features.nbytes
            if self._byte_count <= MAX_IN_MEMORY_BYTES:
                self._bags[row] = features
        return self.images.to_device(features).float()

    def _embed_missing_tiles(self, row: int) -> list[str]:
        """Return the cache key of each tile. An interruption loses at most one batch."""
        path = self.get_path(row)
        keys = self.reader.list_tile_keys(path)
        if missing_keys := self.embedder.find_missing_keys(keys):
            indices = [index for index, key in enumerate(keys) if key in missing_keys]
            with self.reader.open_bag(path) as bag:
                tiles = bag.iter_tiles(indices)
                for start in range(0, len(indices), self._batch_size):
                    inputs = self.images.to_device(np.array(list(itertools.islice(tiles, self._batch_size))))
                    self.embedder.embed_inputs([keys[index] for index in indices[start:][: len(inputs)]], inputs)
            self.computed_count += len(indices)
        return keys


def create_bag_reader(images: ImageSource, tiling: BagTiling) -> BagReader:
    if not isinstance(images.dataset, ImageFiles):
        raise SawtkError(
            f"PooledEnsemble cuts files into tiles, but the dataset {type(images.dataset).__name__} has no files. "
            "Use data.type='LargeImageFiles'."
        )
    if isinstance(images.dataset, LargeImageFiles):
        options = images.dataset.tile_options
        tiling = tiling.with_options(source_mpp=options.source_mpp, tissue_masks=options.tissue_masks)
    return BagReader(tiling, len(images.example_input), images.splits.intensity_ranges)


class BagSource(Source):
    """A source whose inputs are the pooled features `[N, D]` of each image's tiles. All views of an image are equal."""

    def __init__(self, tile_features: TileFeatures, encoder: Encoder, device_config: DeviceConfig) -> None:
        images = tile_features.images
        super().__init__(images.dataset, images.splits, images.device)
        self.tile_features = tile_features
        self.encoder = prepare_model(encoder, device_config)
        self.backbone: PooledEnsemble = encoder.backbone
        self._pooled_features: dict[int, Tensor] = {}
        self._members_checksum = compute_weights_checksum(self.backbone.members)

    def fit_pooling(self, labeled: Split) -> None:
        """Fit the encoder's attention, if it has any, on `labeled`. This changes every copy of the source."""
        backbone = self.backbone
        if backbone.pooling.mode == "attention":
            fit_attention(backbone.pooling, labeled, self.tile_features.read_bag, backbone.tile_block_sizes)
            self._pooled_features.clear()

    @torch.no_grad()
    def load_inputs(self, rows: np.ndarray, augmentation: Augmentation, rng: SampleRNG) -> Tensor:
        for row in set(rows.tolist()) - self._pooled_features.keys():
            self._pooled_features[row] = self.backbone.pooling(self.tile_features.read_bag(row))
        empty = torch.empty(0, self.encoder.num_features, device=self.device)
        return torch.cat([empty, *(self._pooled_features[row] for row in rows.tolist())])

    @property
    def digest(self) -> str:
        tiling = json.dumps(self.backbone.tiling, sort_keys=True)
        return f"{super().digest}-{derive_seed(self._members_checksum, tiling):x}"

    @property
    def info(self) -> DataInfo:
        return dataclasses.replace(super().info, image_size=self.encoder.image_size, has_pixels=False)
