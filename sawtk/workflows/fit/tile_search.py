"""Searches for the scale and the pooling at which the tiles of large images give the best probe."""

import dataclasses
import functools
import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import get_args

import numpy as np
from torch import Tensor

from sawtk.backbones.tile_pooling import PoolingMode
from sawtk.config.schema import RunConfig
from sawtk.datasets import Split, Splits
from sawtk.datasets.folds import sample_pool
from sawtk.engine.sources import build_bag_source
from sawtk.errors import SawtkError
from sawtk.evaluation.comparison import MIN_SCORED_COUNT, HeldOutScores, is_clearly_better
from sawtk.inference.bag_source import BagSource, create_bag_reader
from sawtk.probes.fitting import MAX_POOL_SIZE
from sawtk.slides.bag_tiling import BagTiling
from sawtk.slides.options import TileOptions
from sawtk.workflows.fit.candidates import get_architecture_name, get_backbone_name
from sawtk.workflows.fit.comparison import Candidate, Comparison, skip_on_error
from sawtk.workflows.fit.cross_validation import CrossValidator
from sawtk.workflows.fit.feature_table import FeatureTable
from sawtk.workflows.fit.members import MIN_TIMED_IMAGES, Member, MemberFeatures
from sawtk.workflows.fit.probe_search import POOL_SHARE, SATURATED_ACCURACY

MIN_LARGE_SIDE = 4
"""An image is large if its longer side has this many tiles."""
NEAR_CHANCE_FRACTION = 0.2
"""Tiles are tried first if the whole images' score may be within this fraction of the range from chance to 100."""
WEAK_FRACTION = 0.5
"""The same for the best score of whole images. Tiles then get the time that their search has left."""
MAX_SIZE_SAMPLE = 20
MIN_POOL_SAMPLE = 2
MAX_EMBEDDING_SHARE = 0.85
"""The fraction of the time left that the tiles of one scale may take. Decoding and scoring need the rest."""


@dataclass(frozen=True)
class TileCandidate:
    candidate: Candidate
    source: BagSource


def score_bags(validator: CrossValidator, source: BagSource, use_pool: bool = False) -> HeldOutScores:
    """Score the pooling and the probe. Both are fitted anew in each fold."""

    def predict_fold(splits: Splits) -> Tensor:
        source.fit_pooling(splits.labeled)
        table = load_pooled_table(source, splits.labeled.rows)
        return table.fit_probe(splits, use_pool)(table.select(splits.val.rows))

    return validator.score_candidate(predict_fold, "scoring")


def load_pooled_table(source: BagSource, rows: np.ndarray) -> FeatureTable:
    rows = np.sort(rows)
    return FeatureTable(rows, source.load_plain_inputs(rows), source.encoder.block_sizes, source.load_plain_inputs)


class TileSearch:
    """Halves the tiles' side from coarse to fine, until the score is saturated or there is no time for the next scale.

    Args:
        features: The loader of the whole images, which knows the backbones' speeds.
    """

    def __init__(self, features: MemberFeatures, validator: CrossValidator, comparison: Comparison) -> None:
        self.features = features
        self.validator = validator
        self.comparison = comparison
        self.options = features.options
        self.budget = features.budget
        self._has_run = False
        self._count_tiles = functools.cache(self._estimate_tile_count)

    @property
    def tiling(self) -> BagTiling:
        """The finest scale."""
        return self.options.tiling or BagTiling(TileOptions(self.options.image_size, target_mpp=None))

    def select_tiles(self, whole: Candidate, max_fraction: float) -> TileCandidate | None:
        """Return the best candidate if tiles are required, or if it clearly beats that of the `whole` images.

        Tiles are tried at most once, if the score of `whole` may be below `max_fraction` of the range above chance.
        """
        if self.options.tiling:
            return self._search_scales()
        is_applicable = self.options.data["type"] == "ImageFiles" and not self.options.requires_training
        if self._has_run or not is_applicable or not self._may_score_below(whole.scores, max_fraction):
            return None
        self._has_run = True
        with skip_on_error("tiles", self.options.log_fn):
            if self._measure_side() < MIN_LARGE_SIDE:
                return None
            self.options.log_fn("The images are large, and score poorly whole, so tiles are tried.")
            best = self._search_scales()
            if best and is_clearly_better(self.validator.held_out, best.candidate.scores, whole.scores):
                return best
        return None

    def embed_pool(self, best: TileCandidate, reserve: float) -> tuple[Split, dict[str, str]]:
        """Return the pool sample for which there is time, and the error of each path in it that cannot be tiled."""
        splits, image_seconds = self.validator.splits, best.candidate.image_seconds
        useful_count = 0 if self._is_finished(best.candidate.scores) else MAX_POOL_SIZE
        count = min(
            (self.budget.remaining_seconds - reserve - 2 * best.candidate.scores.seconds) / image_seconds,
            max(useful_count, POOL_SHARE * self.options.time_limit / image_seconds),
        )
        count = self.budget.decide(
            "pool size for tiles", lambda: max(int(MAX_EMBEDDING_SHARE * count), MIN_POOL_SAMPLE)
        )
        pool, errors = sample_pool(splits, count), {}
        for row in pool.rows.tolist():
            try:
                best.source.tile_features.read_bag(row)
            except SawtkError as error:
                errors[best.source.tile_features.get_path(row)] = str(error)
        return pool, errors

    def _may_score_below(self, scores: HeldOutScores, fraction: float) -> bool:
        if not scores.scored_count:
            return False
        accuracy, standard_error = self.validator.held_out.score_predictions(scores.predictions)
        chance = 100 / len(np.unique(self.validator.held_out.labels[scores.is_scored]))
        return accuracy - 2 * standard_error < chance + fraction * (100 - chance)

    def _is_finished(self, scores: HeldOutScores) -> bool:
        if scores.scored_count < MIN_SCORED_COUNT:
            return True
        return self.validator.held_out.score_predictions(scores.predictions)[0] >= SATURATED_ACCURACY

    def _sample_paths(self) -> list[str]:
        names, rows = self.validator.splits.names or [], self.validator.rows
        return [names[row] for row in rows[:: len(rows) // MAX_SIZE_SAMPLE + 1]]

    def _measure_side(self) -> float:
        """Return the median of the images' longer sides, in tiles of the finest scale."""
        reader = create_bag_reader(self.features.images, self.tiling)
        return statistics.median(map(reader.measure_side, self._sample_paths()))

    def _estimate_tile_count(self, tiling: BagTiling) -> float:
        reader = create_bag_reader(self.features.images, tiling)
        return statistics.mean(len(reader.list_tile_keys(path)) for path in self._sample_paths())

    def _list_tilings(self) -> list[BagTiling]:
        """Return the scales from coarse to fine. At the coarsest, the longer side has at least two tiles."""
        count = 1 if self.options.has_fixed_scale else max(int(self._measure_side()).bit_length() - 1, 1)
        return [dataclasses.replace(self.tiling, downsample=2**exponent) for exponent in reversed(range(count))]

    def _search_scales(self) -> TileCandidate | None:
        tilings = self._list_tilings()
        if self.comparison.candidates[0].scores.scored_count < MIN_SCORED_COUNT:  # Too few to compare scales.
            tilings = [next((item for item in reversed(tilings) if self._select_member(item)), tilings[0])]
        best = None
        for tiling in tilings:
            member = self._select_member(tiling)
            if member is None and best is None and self.options.tiling:
                member = min(self._iter_members(), key=self._get_planned_seconds)
            if member is None:
                self.comparison.skipped.append(
                    get_backbone_name(self._build_config(self._get_member(0), tiling, "max"))
                )
                break
            current = self._score_scale(member, tiling)
            if best is None or is_clearly_better(
                self.validator.held_out, current.candidate.scores, best.candidate.scores
            ):
                best = current
            if self._is_finished(best.candidate.scores):
                break
        return best

    def _get_member(self, index: int) -> Member:
        return Member(index, self.options.image_size)

    def _get_planned_seconds(self, member: Member) -> float:
        return self.budget.decide(f"tile time of {member}", lambda: self.features.estimate_image_seconds([member]))

    def _iter_members(self) -> Iterator[Member]:
        """Yield the backbones that can be loaded. The last default one is omitted, as it is slower than the first."""
        backbones = self.options.backbones[: 2 if self.options.has_default_backbones else None]
        for index, backbone in enumerate(backbones):
            is_optional = index > 0 and self.options.has_default_backbones
            with skip_on_error(get_architecture_name(backbone), self.options.log_fn, is_optional):
                self.features.estimate_image_seconds([self._get_member(index)])
                yield self._get_member(index)

    def _select_member(self, tiling: BagTiling) -> Member | None:
        """Return the first backbone for which there is time at this scale."""
        for member in self._iter_members():
            image_seconds = self.features.estimate_image_seconds([member]) * self._count_tiles(tiling)
            pool_seconds = min(
                POOL_SHARE * self.options.time_limit, image_seconds * len(self.validator.splits.unlabeled)
            )
            seconds = image_seconds * len(self.validator.rows) / MAX_EMBEDDING_SHARE + pool_seconds
            if self.budget.approve(f"{member} on tiles reduced by {tiling.downsample}", seconds):
                return member
        return None

    def _build_config(self, member: Member, tiling: BagTiling, pooling: PoolingMode) -> RunConfig:
        config = self.options.build_probe_config([member.build_config(self.options)])
        backbone = {"type": "PooledEnsemble", "tiling": tiling.to_dict(), "pooling": pooling}
        return config.with_overrides({f"model.backbone.{key}": value for key, value in backbone.items()})

    def _score_scale(self, member: Member, tiling: BagTiling) -> TileCandidate:
        """Score both poolings, and return the maximum unless attention has a lower loss."""
        configs = [self._build_config(member, tiling, mode) for mode in get_args(PoolingMode)]
        self.options.log_fn(f"Trying {get_backbone_name(configs[0])}.")
        source = build_bag_source(configs[0], self.features.device_config, self.features.images)
        tile_count = self._embed_tiles(member, source) / len(self.validator.rows)
        image_seconds = self.features.estimate_image_seconds([member]) * tile_count
        best = None
        for config in configs if self.validator.folds else configs[:1]:
            if best is not None:
                source = build_bag_source(config, self.features.device_config, self.features.images, shared=source)
            candidate = Candidate(config, score_bags(self.validator, source), image_seconds)
            self.comparison.candidates.append(candidate)
            if best is None or self.validator.held_out.compare_losses(candidate.scores, best.candidate.scores)[0] > 0:
                best = TileCandidate(candidate, source)
        assert best is not None
        return best

    def _embed_tiles(self, member: Member, source: BagSource) -> int:
        """Embed the labeled and validation images, charge the cached tiles, and return the number of all tiles."""
        start_time = time.monotonic()
        tile_count = source.tile_features.embed_rows(self.validator.rows)
        if (computed_count := source.tile_features.computed_count) >= MIN_TIMED_IMAGES:
            self.features.record_seconds(member, (time.monotonic() - start_time) / computed_count)
        self.budget.charge((tile_count - computed_count) * self.features.estimate_image_seconds([member]))
        return tile_count
