"""Computes the features of a frozen encoder once, and stores them on disk."""

import hashlib
import json
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from sawtk.backbones.ensemble import Ensemble, MemberView
from sawtk.datasets import ImageSource
from sawtk.datasets.dataset import RowStore
from sawtk.files.cache import CachedRows, RowCache
from sawtk.inference.evaluator import get_batch_size
from sawtk.models import Encoder
from sawtk.randomness import SampleRNG, derive_seed
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.preparation import prepare_for_inference
from sawtk.structures import Augmentation

_CPU_TIMING_BATCH_SIZE = 3
_MAX_TIMED_BATCHES = 5
_TIMING_SECONDS = 4


class Embedder:
    """Embeds augmented views of images. A cache key covers the pixels, the transforms and the encoder's weights.

    An `Ensemble` is cached per member and view, so another combination of the same members computes nothing.
    """

    def __init__(self, images: ImageSource, encoder: Encoder, device_config: DeviceConfig) -> None:
        self.images = images
        self._encoder = prepare_for_inference(encoder, device_config)
        splits = images.splits
        self._image_digests = splits.keys or [hashlib.sha256(image.tobytes()).hexdigest() for image in splits.images[:]]
        self._ensemble = encoder.backbone if isinstance(encoder.backbone, Ensemble) else None
        self._row_caches: dict[tuple[int, MemberView] | None, RowCache] = {}
        self.weights_digest = compute_weights_checksum(encoder)
        if self._ensemble is None:
            self._row_caches[None] = self._open_cache(
                encoder.num_features, self.weights_digest, encoder.backbone_config
            )
            return
        for index, member in enumerate(self._ensemble.members):
            checksum = compute_weights_checksum(member)
            for view in member.views:
                member_key = {"view": [member.image_size, member.stage_indices, view]}
                self._row_caches[index, view] = self._open_cache(
                    sum(member.block_sizes), checksum, member.config["backbone"] | member_key
                )

    def _open_cache(self, feature_count: int, weights_checksum: int, backbone_config: dict[str, Any]) -> RowCache:
        architecture = {key: value for key, value in backbone_config.items() if key not in ("pretrained", "weights")}
        encoder = self._encoder
        digest = derive_seed(
            weights_checksum, json.dumps(architecture, sort_keys=True), encoder.image_size, encoder.low_precision
        )
        return RowCache(Path(self.images.dataset.cache_dir, f"features-{digest:x}"), (feature_count,), np.float16)

    def build_keys(self, rows: np.ndarray, augmentation: Augmentation = "plain", view_index: int = 0) -> list[str]:
        """Return the cache key of one view of each of `rows`. It starts with the image's hexadecimal digest."""
        seed = self._derive_view_seed(augmentation, view_index)
        return [f"{self._image_digests[row]}/{seed:x}" for row in rows]

    def _derive_view_seed(self, augmentation: Augmentation, view_index: int) -> int:
        return derive_seed(json.dumps(getattr(self.images.dataset.views, augmentation), sort_keys=True), view_index)

    @torch.no_grad()
    def embed_rows(self, rows: np.ndarray, augmentation: Augmentation = "plain", view_index: int = 0) -> int:
        """Cache the missing features of one view of `rows`. Return the number of images that the network processed."""
        row_by_key = dict(zip(self.build_keys(rows, augmentation, view_index), rows, strict=True))
        seed = self._derive_view_seed(augmentation, view_index)
        batch_size = get_batch_size(3 * self._encoder.image_size**2, self.images.device)
        missing_keys = {part: cache.find_missing_keys(row_by_key) for part, cache in self._row_caches.items()}
        missing_count = sum(map(len, missing_keys.values()))
        with tqdm(
            total=missing_count,
            desc=f"embedding images ({augmentation} view {view_index + 1})",
            unit="image",
            leave=False,
            disable=None if missing_count > batch_size else True,
        ) as progress_bar:
            for part, keys in missing_keys.items():
                for start in range(0, len(keys), batch_size):
                    batch_keys = keys[start : start + batch_size]
                    rng = SampleRNG(seed, np.array([int(key[:15], 16) for key in batch_keys]))
                    batch_rows = np.array([row_by_key[key] for key in batch_keys])
                    inputs = self.images.load_inputs(batch_rows, augmentation, rng)
                    features = self._encoder(inputs) if part is None else self._encoder(inputs, part=part)
                    self._row_caches[part].append(batch_keys, features.cpu().numpy())
                    progress_bar.update(len(batch_keys))
        return missing_count

    def find_missing_keys(self, keys: Sequence[str]) -> set[str]:
        return {key for cache in self._row_caches.values() for key in cache.find_missing_keys(keys)}

    @torch.no_grad()
    def embed_inputs(self, keys: Sequence[str], inputs: torch.Tensor) -> None:
        """Cache an Ensemble's features of `inputs` that are not rows of the dataset, such as tiles."""
        for part, cache in self._row_caches.items():
            cache.append(keys, self._encoder(inputs, part=part).cpu().numpy())

    @torch.no_grad()
    def measure_seconds(self) -> float:
        """Return the time that the encoder needs for one image, from the fastest of a few batches."""
        size = self._encoder.image_size
        device = self.images.device
        batch_size = _CPU_TIMING_BATCH_SIZE if device.type == "cpu" else get_batch_size(3 * size**2, device)
        inputs = torch.zeros(batch_size, size, size, 3, dtype=torch.uint8, device=device)
        durations: list[float] = []
        while len(durations) < 2 or (len(durations) < _MAX_TIMED_BATCHES and sum(durations) < _TIMING_SECONDS):
            start_time = time.perf_counter()
            self._encoder(inputs).cpu()
            durations.append(time.perf_counter() - start_time)
        return min(durations) / batch_size

    def select_features(self, keys: Sequence[str]) -> RowStore:
        """Return the float16 features `[N, D]` of the embedded `keys`. They are read from disk when indexed."""
        tables = {part: cache.select_rows(keys) for part, cache in self._row_caches.items()}
        if self._ensemble is None:
            return tables[None]
        members = self._ensemble.members
        return _EnsembleRows(
            [[tables[index, view] for view in member.views] for index, member in enumerate(members)],
            [member.merge_views for member in members],
        )


@dataclass(frozen=True)
class _EnsembleRows:
    """The features that a frozen encoder computes with an `Ensemble`, assembled from those of its views."""

    view_tables: list[list[CachedRows]]
    merge_functions: list[Callable[[list[torch.Tensor]], torch.Tensor]]

    def __len__(self) -> int:
        return len(self.view_tables[0][0])

    def __getitem__(self, rows: Any, /) -> np.ndarray:
        features = [
            merge_views([torch.from_numpy(table[rows]).float() for table in tables])
            for tables, merge_views in zip(self.view_tables, self.merge_functions, strict=True)
        ]
        return nn.functional.normalize(torch.cat(features, 1)).half().numpy()


def compute_weights_checksum(module: nn.Module) -> int:
    checksum = 0
    for tensor in module.state_dict().values():
        checksum = zlib.crc32(tensor.cpu().contiguous().numpy().tobytes(), checksum)
    return checksum
