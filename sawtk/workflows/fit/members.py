"""Loads the features of the backbones that `fit` compares, and tracks what they cost."""

import dataclasses
import functools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from sawtk.backbones import is_transformer
from sawtk.backbones.ensemble import MemberView
from sawtk.datasets import ImageSource
from sawtk.engine.sources import build_batch_source
from sawtk.inference.feature_cache import FeatureSource
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.budget import TimeBudget
from sawtk.workflows.fit.feature_table import FeatureTable
from sawtk.workflows.fit.options import FitOptions

MIN_TIMED_IMAGES = 64
"""An embedding pass of at least this many images replaces the initial estimate of a backbone's speed."""


@dataclass(frozen=True)
class Member:
    """A member of an Ensemble. `backbone_index` refers to `FitOptions.backbones`."""

    backbone_index: int
    image_size: int
    views: tuple[MemberView, ...] = ("none",)

    def add_view(self, view: MemberView) -> "Member":
        return dataclasses.replace(self, views=(*self.views, view))

    def build_config(self, options: FitOptions) -> dict[str, Any]:
        backbone = options.backbones[self.backbone_index]
        stage_count = 0 if options.requires_training else 4  # A trained head reads only the backbone's output.
        return {
            "backbone": backbone,
            "image_size": self.image_size,
            "views": list(self.views),
            "stage_count": stage_count,
        }


class MemberFeatures:
    """Embeds only the rows and views that are requested, and charges cached ones to `budget`."""

    def __init__(
        self, images: ImageSource, options: FitOptions, device_config: DeviceConfig, budget: TimeBudget
    ) -> None:
        self.images = images
        self.options = options
        self.device_config = device_config
        self.budget = budget
        self.is_transformer: dict[int, bool] = {}
        """By the index of each backbone that has been loaded."""
        self._seconds_per_pixel: dict[int, float] = {}
        self._is_charged: dict[tuple[int, int, MemberView], np.ndarray] = {}
        self._tables: dict[Member, FeatureTable] = {}
        self._build_source = functools.lru_cache(1)(self._build_member_source)  # It holds two copies of the weights.

    def with_images(self, images: ImageSource, options: FitOptions) -> "MemberFeatures":
        """Return a loader for another decoding of the same files, which knows the backbones' speeds."""
        features = MemberFeatures(images, options, self.device_config, self.budget)
        features._seconds_per_pixel = self._seconds_per_pixel
        features.is_transformer = self.is_transformer
        return features

    def _build_member_source(self, member: Member) -> FeatureSource:
        config = self.options.build_probe_config([member.build_config(self.options)])
        source = cast(FeatureSource, build_batch_source(config, self.device_config, self.images))
        self.is_transformer[member.backbone_index] = is_transformer(source.encoder.backbone)
        return source

    def estimate_image_seconds(self, members: Sequence[Member]) -> float:
        """Return the time that `members` need for one image. A backbone is loaded and timed on its first use."""
        return sum(self._estimate_view_seconds(member) * len(member.views) for member in members)

    def estimate_seconds(self, members: Sequence[Member], rows: np.ndarray) -> float:
        """Return the cost of `load_table`."""
        return sum(self._estimate_view_seconds(member) * self._count_new_views(member, rows) for member in members)

    def record_seconds(self, member: Member, view_seconds: float) -> None:
        """Replace the estimate of the backbone's speed with the measured time of one view of one image."""
        self._seconds_per_pixel[member.backbone_index] = view_seconds / member.image_size**2

    def _estimate_view_seconds(self, member: Member) -> float:
        index = member.backbone_index
        if index not in self._seconds_per_pixel:
            embedder = self._build_source(dataclasses.replace(member, views=("none",))).feature_cache.embedder
            self._seconds_per_pixel[index] = self.budget.decide(
                f"seconds per pixel of backbone {index}", lambda: embedder.measure_seconds() / member.image_size**2
            )
        return self._seconds_per_pixel[index] * member.image_size**2

    def _get_charged_masks(self, member: Member) -> list[np.ndarray]:
        """Return, per view, whether the cost of each row has been counted."""
        row_count = len(self.images.splits.images)
        keys = [(member.backbone_index, member.image_size, view) for view in member.views]
        return [self._is_charged.setdefault(key, np.zeros(row_count, bool)) for key in keys]

    def _count_new_views(self, member: Member, rows: np.ndarray) -> int:
        return sum(int((~is_charged[rows]).sum()) for is_charged in self._get_charged_masks(member))

    def load_table(self, members: Sequence[Member], rows: np.ndarray) -> FeatureTable:
        """Return the features of `rows`, with the blocks of `members` in order."""
        rows = np.sort(rows)
        for member in members:
            if member not in self._tables or not np.isin(rows, self._tables[member].rows).all():
                self._tables[member] = self._embed_rows(member, rows)
        features: list[Tensor] = [self._tables[member].select(rows) for member in members]
        block_sizes = [size for member in members for size in self._tables[member].block_sizes]
        return FeatureTable(rows, torch.cat(features, 1), block_sizes)

    def retain_tables(self, members: Sequence[Member]) -> None:
        """Free the memory of all features except those of `members`."""
        self._tables = {member: table for member, table in self._tables.items() if member in members}

    def compute_shares(self, members: Sequence[Member], block_weights: Sequence[float]) -> list[float]:
        """Return the sum of each member's `block_weights`."""
        block_counts = [len(self._tables[member].block_sizes) for member in members]
        return [float(weights.sum()) for weights in torch.tensor(block_weights).split(block_counts)]

    def _embed_rows(self, member: Member, rows: np.ndarray) -> FeatureTable:
        view_seconds = self._estimate_view_seconds(member)
        source = self._build_source(member)
        embedder = source.feature_cache.embedder
        start_time = time.monotonic()
        computed_count = embedder.embed_rows(rows)
        if computed_count >= MIN_TIMED_IMAGES:
            view_seconds = (time.monotonic() - start_time) / computed_count
            self.record_seconds(member, view_seconds)
        self.budget.charge(max(self._count_new_views(member, rows) - computed_count, 0) * view_seconds)
        for is_charged in self._get_charged_masks(member):
            is_charged[rows] = True
        features = source.to_device(embedder.select_features(embedder.build_keys(rows))[:])
        return FeatureTable(rows, features, source.encoder.block_sizes)
