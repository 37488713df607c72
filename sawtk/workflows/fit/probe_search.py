"""Searches for the frozen backbones, image sizes and views whose combined features give the best probe."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from sawtk.backbones.ensemble import MemberView
from sawtk.backbones.image_sizes import round_image_size
from sawtk.datasets.folds import sample_stratified
from sawtk.evaluation.comparison import MIN_SCORED_COUNT, HeldOutScores
from sawtk.workflows.fit.candidates import get_architecture_name, get_backbone_name
from sawtk.workflows.fit.comparison import Candidate, Comparison, skip_on_error
from sawtk.workflows.fit.cross_validation import CrossValidator
from sawtk.workflows.fit.feature_table import FeatureTable
from sawtk.workflows.fit.members import Member, MemberFeatures
from sawtk.workflows.fit.options import FitOptions

Members = tuple[Member, ...]
REDUCED_SCALES = (0.9, 0.8, 0.7, 0.5)
"""A backbone runs at one of these fractions of the image size if there is no time for a larger one."""
ENLARGED_SCALE = 1.4
MAX_FIRST_SHARE = 0.9
"""The fraction of the time left that the first backbone may take. Near-duplicates and scoring need the rest."""
RACE_SAMPLE_SIZE = 100
MIN_MEMBER_SHARE = 0.05
"""A member whose blocks get less of the probe's weight is removed, since it costs time for every image."""
GAIN_PER_DOUBLING = 0.5
"""The standard errors by which a change must lower the loss, for each doubling of the model's time per image."""
POOL_SHARE = 0.25
"""The fraction of the time limit that the search leaves for embedding the pool, if the pool needs that much."""
MIN_POOL_SAMPLE = 48
"""This many pool images are embedded even without time, so that the report can suggest some to label."""
SATURATED_ACCURACY = 99.5


def select_first_member(features: MemberFeatures, rows: np.ndarray) -> Member:
    """Return the first backbone at the largest size for which there is time, or else at its smallest size."""
    for member in _iter_sizes(features.options, 0):
        if features.budget.approve(f"size of {member}", features.estimate_seconds([member], rows) / MAX_FIRST_SHARE):
            break
    return member


def _iter_sizes(options: FitOptions, index: int) -> Iterator[Member]:
    yield Member(index, options.image_size)
    for scale in REDUCED_SCALES if options.varies_image_size else ():
        yield Member(index, round_image_size([options.backbones[index]], round(options.image_size * scale)))


def score_probe(validator: CrossValidator, table: FeatureTable, title: str, use_pool: bool = False) -> HeldOutScores:
    """Score the whole procedure of fitting a probe, including the choices that it makes on its training images."""
    return validator.score_candidate(
        lambda splits: table.fit_probe(splits, use_pool)(table.select(splits.val.rows)), title
    )


class ProbeSearch:
    """Changes one thing at a time, and keeps each change that lowers the held-out loss by enough for its cost.

    A change is first raced against the current members on a sample of the labels, if that saves time.

    Args:
        reserve: The seconds to leave for later steps, besides embedding the pool.

    Attributes:
        members: Those of `best`, in descending order of their share of the probe's weight.
    """

    def __init__(
        self, features: MemberFeatures, validator: CrossValidator, comparison: Comparison, first: Member, reserve: float
    ) -> None:
        self.features = features
        self.validator = validator
        self.comparison = comparison
        self.reserve = reserve
        self.budget = features.budget
        self.options = features.options
        self._race_validator = _build_race_validator(validator, self.options.seed)
        self._score_on_sample = functools.cache(self._compute_sample_scores)
        self.members: Members = (first,)
        self.best = self._score_members(features, self.members)

    @property
    def is_finished(self) -> bool:
        """Whether the held-out images are too few, or their errors too few, to show a gain."""
        scores = self.best.scores
        if scores.scored_count < MIN_SCORED_COUNT:
            return True
        return self.validator.held_out.score_predictions(scores.predictions)[0] >= SATURATED_ACCURACY

    def add_backbones(self) -> None:
        for index, backbone in list(enumerate(self.options.backbones))[1:]:
            if self.is_finished:
                return
            name = get_architecture_name(backbone)
            # Loading a backbone may download it, so that needs at least a part of the time that the first one took.
            load_seconds = self.best.image_seconds * len(self.validator.rows) / 4
            candidates: Iterator[Members] = iter(())
            if self.budget.approve(f"load {index}", load_seconds + self._compute_reserve(self.members)):
                candidates = ((*self.members, member) for member in _iter_sizes(self.options, index))
            with skip_on_error(name, self.options.log_fn, is_optional=self.options.has_default_backbones):
                if members := next((item for item in candidates if self._approve_members(self.features, item)), None):
                    self._try_members(members, is_addition=True)
                else:
                    self.comparison.skipped.append(name)

    def add_view(self, view: MemberView) -> None:
        """Average each member's features over one further `view`, until that fails to help one."""
        for member in self.members:
            if self.is_finished or member not in self.members:
                return
            members = tuple(item.add_view(view) if item == member else item for item in self.members)
            if not self._try_members(members):
                return

    def add_enlarged_member(self) -> None:
        if not self.is_finished and self.options.varies_image_size:
            index = self.members[0].backbone_index
            size = round_image_size([self.options.backbones[index]], round(self.members[0].image_size * ENLARGED_SCALE))
            with skip_on_error(f"{size} px", self.options.log_fn):  # Some weights suit only one size.
                self._try_members((*self.members, Member(index, size)), is_addition=True)

    def try_padding(self, load_padded_features: Callable[[MemberFeatures], MemberFeatures | None]) -> None:
        """Try the current members on images that keep their aspect ratio."""
        seconds = self.best.image_seconds * len(self.validator.rows) + self._compute_reserve(self.members)
        if not self.budget.approve(f"padding of {self.members}", seconds + self.budget.setup_seconds):
            self.comparison.skipped.append(f"{get_backbone_name(self.best.config)}, padded")
        elif (features := load_padded_features(self.features)) and self._try_members(self.members, features=features):
            self.features = features

    def check_flip(self) -> bool:
        """Return whether mirrored images keep their class. A probe of averaged views loses the classes that do not."""
        if (tiles := self.validator.splits.tiles) and all(slide.is_scanned for slide in tiles.slides):
            return True  # A tissue section has no orientation.
        validator = self._race_validator or self.validator
        if not validator.folds:
            return False
        member = dataclasses.replace(self.members[0], views=("none",))
        plain_scores, flip_scores = (
            score_probe(validator, self.features.load_table([item], validator.rows), "testing flips")
            for item in (member, member.add_view("horizontal"))
        )
        gain, standard_error = validator.held_out.compare_losses(flip_scores, plain_scores)
        return gain >= -2 * standard_error

    def _compute_reserve(self, members: Members) -> float:
        """Return the seconds that must be left after the search, if it ends with `members`."""
        image_seconds = self.features.estimate_image_seconds(members)
        max_pool_seconds = max(POOL_SHARE * self.budget.limit_seconds, MIN_POOL_SAMPLE * image_seconds)
        pool_seconds = min(image_seconds * len(self.validator.splits.unlabeled), max_pool_seconds)
        return self.reserve + 2 * self.best.scores.seconds + pool_seconds

    def _approve_members(self, features: MemberFeatures, members: Members) -> bool:
        seconds = features.estimate_seconds(members, self.validator.rows) + self._compute_reserve(members)
        return self.budget.approve(f"{members} as {_describe_members(features, members)}", seconds)

    def _try_members(self, members: Members, is_addition: bool = False, features: MemberFeatures | None = None) -> bool:
        """Make `members` the current ones if they are better, and return whether they were."""
        features = features or self.features
        name = _describe_members(features, members)
        if not self._approve_members(features, members):
            self.comparison.skipped.append(name)
            return False
        is_better = False
        if self._loses_race(features, members, is_addition):
            self.comparison.dropped.append(name)
        else:
            members = _rank_members(features, members, self.validator)
            if features is not self.features or set(members) != set(self.members):
                candidate = self._score_members(features, members)
                if is_better := self._justifies_cost(candidate, name):
                    self.members, self.best = members, candidate
            else:
                self.comparison.dropped.append(name)
        features.retain_tables(self.members)
        return is_better

    def _justifies_cost(self, candidate: Candidate, name: str) -> bool:
        gain, standard_error = self.validator.held_out.compare_losses(candidate.scores, self.best.scores)
        current_seconds = self.features.estimate_image_seconds(self.members)
        cost_ratio = self.budget.decide(f"cost of {name}", lambda: candidate.image_seconds / current_seconds)
        # Padding changes the preprocessing that a program around the ONNX file must do, so it needs a clear gain too.
        is_newly_padded = candidate.config.data.get("keep_aspect_ratio") != self.best.config.data.get(
            "keep_aspect_ratio"
        )
        return gain > standard_error * max(GAIN_PER_DOUBLING * math.log2(cost_ratio), is_newly_padded)

    def _loses_race(self, features: MemberFeatures, members: Members, is_addition: bool) -> bool:
        if (validator := self._race_validator) is None:
            return False
        if is_addition:
            return members[-1] not in _rank_members(features, members, validator)
        scores = self._score_on_sample(features, members), self._score_on_sample(self.features, self.members)
        gain, standard_error = validator.held_out.compare_losses(*scores)
        return gain < -standard_error

    def _compute_sample_scores(self, features: MemberFeatures, members: Members) -> HeldOutScores:
        assert self._race_validator is not None
        return score_probe(self._race_validator, features.load_table(members, self._race_validator.rows), "racing")

    def _score_members(self, features: MemberFeatures, members: Members) -> Candidate:
        config = features.options.build_probe_config([member.build_config(self.options) for member in members])
        self.options.log_fn(f"Trying {get_backbone_name(config)}.")
        scores = score_probe(self.validator, features.load_table(members, self.validator.rows), "scoring")
        self.comparison.candidates.append(Candidate(config, scores, features.estimate_image_seconds(members)))
        return self.comparison.candidates[-1]


def _describe_members(features: MemberFeatures, members: Members) -> str:
    options = features.options
    return get_backbone_name(options.build_probe_config([member.build_config(options) for member in members]))


def _rank_members(features: MemberFeatures, members: Members, validator: CrossValidator) -> Members:
    """Return the members with at least `MIN_MEMBER_SHARE` of a probe's weight, in descending order of that share."""
    probe = features.load_table(members, validator.rows).fit_probe(validator.splits)
    shares = features.compute_shares(members, probe.block_weights)
    return tuple(members[index] for index in np.argsort(shares)[::-1] if shares[index] >= MIN_MEMBER_SHARE)


def _build_race_validator(validator: CrossValidator, seed: int) -> CrossValidator | None:
    """Return a validator on a sample of the images, or None if the sample would be most of them."""
    splits = validator.splits
    size = max(RACE_SAMPLE_SIZE, len(splits.labeled) // 10)
    labeled, val = (split[sample_stratified(split.labels, size)] for split in (splits.labeled, splits.val))
    sample_validator = CrossValidator(dataclasses.replace(splits, labeled=labeled, val=val), seed, repeat_count=1)
    is_useful = sample_validator.folds and 2 * len(sample_validator.rows) <= len(validator.rows)
    return sample_validator if is_useful else None
