"""Serves the rows of `FeatureFiles` as model inputs."""

import dataclasses

import numpy as np
from torch import Tensor

from sawtk.datasets import Source
from sawtk.models import Encoder
from sawtk.randomness import SampleRNG
from sawtk.structures import Augmentation, DataInfo


class PrecomputedSource(Source):
    """A source whose inputs are float32 features `[N, D]` of unit length. All views of a row are equal.

    Args:
        raw_source: The source of the rows as they are in the files.
        encoder: An encoder whose backbone is `Precomputed`.
    """

    def __init__(self, raw_source: Source, encoder: Encoder) -> None:
        super().__init__(raw_source.dataset, raw_source.splits, raw_source.device)
        self.encoder = encoder
        self._raw_source = raw_source

    def load_inputs(self, rows: np.ndarray, augmentation: Augmentation, rng: SampleRNG) -> Tensor:
        return self.encoder.backbone(self._raw_source.load_inputs(rows, augmentation, rng))

    @property
    def info(self) -> DataInfo:
        return dataclasses.replace(super().info, image_size=self.encoder.image_size, has_pixels=False)
