"""Runs the stages of `fit`'s search, and selects one candidate."""

import dataclasses
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sawtk.checkpoints.work_dir import report_excluded_files
from sawtk.config.schema import RunConfig
from sawtk.datasets import ImageSource, Source, Split, Splits
from sawtk.datasets.folds import sample_pool, withhold_rows
from sawtk.datasets.image_files import sample_aspect_ratios
from sawtk.engine.sources import build_batch_source, load_image_source
from sawtk.evaluation.comparison import MIN_SCORED_COUNT, HeldOutScores, is_clearly_better, select_method
from sawtk.inference.review import ReviewItem
from sawtk.probes.fitting import MAX_POOL_SIZE, find_unknown_rows
from sawtk.probes.probe import Probe
from sawtk.randomness import derive_seed
from sawtk.reporting.text import describe_comparison, describe_recall
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.budget import TimeBudget
from sawtk.workflows.fit.candidates import Recipe, get_method_name
from sawtk.workflows.fit.comparison import Candidate, Comparison, skip_on_error
from sawtk.workflows.fit.cross_validation import CrossValidator
from sawtk.workflows.fit.duplicates import DuplicateSearch, SkippedDuplicateSearch
from sawtk.workflows.fit.feature_table import FeatureTable
from sawtk.workflows.fit.fold_runs import FoldTrainer, compute_groups_digest
from sawtk.workflows.fit.label_issues import rank_label_issues, summarize_label_issues
from sawtk.workflows.fit.members import Member, MemberFeatures
from sawtk.workflows.fit.options import FitOptions
from sawtk.workflows.fit.probe_search import MIN_POOL_SAMPLE, POOL_SHARE, ProbeSearch, score_probe, select_first_member
from sawtk.workflows.fit.tile_search import (
    NEAR_CHANCE_FRACTION,
    WEAK_FRACTION,
    TileCandidate,
    TileSearch,
    load_pooled_table,
    score_bags,
)
from sawtk.workflows.fit.trained_search import TrainedSearch

FOLD_CACHE_DIRECTORY = "trials"
FINETUNE_SHARE = 0.7
"""The fraction of the time limit that the probes leave for training the backbone, if that is required."""
HEAD_TRAINING_SHARE = 0.15
"""The same for training a head."""
MAX_POOL_VALUES = 2**28
"""The pool's features are in memory, so a larger pool is sampled."""
PRETRAINING_SIZE = 224
"""Below the usual size of pretraining, enlarging the images gains more than further views do."""
MIN_ELONGATION = 1.25
"""Padding is tried if a quarter of the labeled images have at least this aspect ratio."""


@dataclass(frozen=True)
class Selection:
    """The selected candidate's config and data, with the contents of `comparison.json` and `near_duplicates.csv`.

    Attributes:
        held_out: The images that the candidate was scored on, with its `held_out_logits` `[N, K]`.
        label_issues: The result of `rank_label_issues`.
    """

    config: RunConfig
    source: Source
    comparison: dict[str, Any]
    duplicate_rows: list[list[Any]]
    held_out: Split
    held_out_logits: Tensor
    label_issues: list[ReviewItem]


class CandidateSearch:
    """Compares probes on the labels, then the best one with the pool, then candidates with gradient steps.

    Args:
        start_time: The value of `time.monotonic` at which the time limit began.
    """

    def __init__(
        self, images: ImageSource, options: FitOptions, device_config: DeviceConfig, start_time: float
    ) -> None:
        self.images = images
        self.options = options
        self.device_config = device_config
        directory = options.work_dir / FOLD_CACHE_DIRECTORY
        arguments = json.dumps(
            vars(dataclasses.replace(options, log_fn=print, label_budget=0)), default=repr, sort_keys=True
        )
        plan_key = derive_seed(images.digest, compute_groups_digest(images.splits), arguments, str(device_config))
        self.budget = TimeBudget(options.time_limit, start_time, directory / f"plan-{plan_key:x}.json")
        self.trainer = FoldTrainer(device_config, directory, self.budget)
        self.comparison = Comparison()
        self.validator = CrossValidator(images.splits, options.seed)

    def select_on_features(self) -> Selection:
        """Select a model for precomputed features."""
        options = self.options
        config = options.build_probe_config(None)
        source = build_batch_source(config, self.device_config, self.images)
        rows = np.sort(self.validator.rows)
        table = FeatureTable(
            rows, source.load_plain_inputs(rows), [source.encoder.num_features], source.load_plain_inputs
        )
        baseline = Candidate(config, score_probe(self.validator, table, "scoring"), 0)
        self.comparison.candidates.append(baseline)
        probe = table.fit_probe(source.splits)
        if options.requires_training:
            self._withhold_unknown_images(probe, table)
            trained_search = self._create_trained_search(options.backbones[0], 0, lambda: False)
            selected, reason = trained_search.run(["frozen"]) or (baseline, "")
            source = trained_search.load_source(selected.config)
        else:
            config = options.build_probe_config(None, use_pool=True)
            selected, reason = self._compare_pool(baseline, config, lambda: self._score_with_pool(table))
        return self._build_selection(selected, reason, source, probe, {}, [])

    def select_on_images(self) -> Selection:
        features = MemberFeatures(self.images, self.options, self.device_config, self.budget)
        first_member = select_first_member(features, self.validator.rows)
        table = features.load_table([first_member], self.validator.rows)
        tiles = self.images.splits.tiles
        duplicates = SkippedDuplicateSearch(self.images.splits) if tiles else DuplicateSearch(self.images, table)
        self.validator = CrossValidator(duplicates.splits, self.options.seed)
        reserve = duplicates.seconds * self.validator.has_pool()  # The pool needs a search of the same cost.
        if self.options.requires_training:
            reserve += (FINETUNE_SHARE if self.options.finetune else HEAD_TRAINING_SHARE) * self.options.time_limit
        search = ProbeSearch(features, self.validator, self.comparison, first_member, reserve)
        tile_search = TileSearch(features, self.validator, self.comparison)
        best_tiles = tile_search.select_tiles(search.best, NEAR_CHANCE_FRACTION)
        if best_tiles := best_tiles or tile_search.select_tiles(self._search_probes(search).best, WEAK_FRACTION):
            return self._select_on_tiles(best_tiles, *tile_search.embed_pool(best_tiles, reserve), search, duplicates)

        pool = self._sample_pool(search, reserve)
        original_splits = self.images.splits
        rows = (original_splits.labeled + original_splits.val + pool).rows
        table = search.features.load_table(search.members, rows)
        pool_pairs = duplicates.match_pool(pool.rows if self.validator.folds else pool.rows[:0], table)
        splits = duplicates.apply_to(search.features.images.splits, pool)
        self.images, self.options = search.features.images.with_splits(splits), search.features.options
        self.validator = CrossValidator(splits, self.options.seed, pool_pairs=pool_pairs)
        selected, reason = search.best, ""
        self._limit_pool_size(selected, len(pool), len(original_splits.unlabeled))
        if not self.options.requires_training:
            members = [member.build_config(self.options) for member in search.members]
            config = self.options.build_probe_config(members, True)
            selected, reason = self._compare_pool(selected, config, lambda: self._score_with_pool(table))
        probe = table.fit_probe(splits)
        self._withhold_unknown_images(probe, table)
        selected, reason, source = self._compare_trained(search, selected, reason)
        return self._finish_selection(selected, reason, source, probe, splits, duplicates)

    def _select_on_tiles(
        self,
        best: TileCandidate,
        pool: Split,
        errors: dict[str, str],
        search: ProbeSearch,
        duplicates: DuplicateSearch | SkippedDuplicateSearch,
    ) -> Selection:
        """Compare `best` with and without `pool`. `errors` has the paths in `pool` that cannot be tiled."""
        selected, source, splits = best.candidate, best.source, self.images.splits
        self._limit_pool_size(selected, len(pool), len(splits.unlabeled))
        if errors:
            pool = pool[np.array([source.tile_features.get_path(row) not in errors for row in pool.rows])]
            splits = dataclasses.replace(splits, left_out=splits.left_out | errors)
            report_excluded_files(self.options.work_dir, splits.left_out, self.options.log_fn)
        whole_table = search.features.load_table(search.members, (splits.labeled + splits.val + pool).rows)
        pool_pairs = duplicates.match_pool(pool.rows if self.validator.folds else pool.rows[:0], whole_table)
        splits = duplicates.apply_to(splits, pool)
        self.images = self.images.with_splits(splits)
        self.validator = CrossValidator(splits, self.options.seed, pool_pairs=pool_pairs)
        config = selected.config.with_overrides({"default_hooks.probe.use_pool": True})
        selected, reason = self._compare_pool(selected, config, lambda: score_bags(self.validator, source, True))
        source.fit_pooling(splits.labeled)
        probe = load_pooled_table(source, splits.labeled.rows).fit_probe(splits)
        return self._finish_selection(selected, reason, source, probe, splits, duplicates, len(errors))

    def _limit_pool_size(self, candidate: Candidate, sample_size: int, pool_size: int) -> None:
        if sample_size < pool_size:
            self.options = self.options.with_data(max_pool_size=sample_size)
            candidate.config = candidate.config.with_overrides({"data.max_pool_size": sample_size})

    def _finish_selection(
        self,
        selected: Candidate,
        reason: str,
        source: Source,
        probe: Probe,
        splits: Splits,
        duplicates: DuplicateSearch | SkippedDuplicateSearch,
        error_count: int = 0,
    ) -> Selection:
        """Apply the near-duplicates to the final `splits`. `error_count` pool images could not be tiled."""
        final_splits = duplicates.exclude_validation_matches(splits)
        if final_splits.left_out != splits.left_out:
            report_excluded_files(self.options.work_dir, final_splits.left_out, self.options.log_fn)
        counts, duplicate_rows = duplicates.summarize_clusters()
        details: dict[str, Any] = {
            "near_duplicates": counts,
            "pool_sample": [len(splits.unlabeled), len(duplicates.splits.unlabeled) - error_count],
        }
        if tiles := splits.tiles:
            details["slides"] = {"classes_in_blocks": tiles.classes_in_blocks, "error_count": len(tiles.errors)}
        if selected.config.train_cfg.iters_per_epoch:  # ProbeHook leaves out unknown images itself.
            final_splits = withhold_rows(final_splits, self.images.splits.withheld.rows)
        return self._build_selection(selected, reason, source.with_splits(final_splits), probe, details, duplicate_rows)

    def _withhold_unknown_images(self, probe: Probe, table: FeatureTable) -> None:
        """Remove the images that seem to be of no class from the pool of the candidates with gradient steps."""
        splits = self.images.splits
        splits = withhold_rows(splits, find_unknown_rows(probe, splits, table.select, table.block_sizes[0]))
        self.images = self.images.with_splits(splits)
        self.validator = CrossValidator(splits, self.options.seed, pool_pairs=self.validator.pool_pairs)

    def _search_probes(self, search: ProbeSearch) -> ProbeSearch:
        """Try the changes in descending order of their usual gain for their cost."""
        options = self.options
        search.add_backbones()
        if options.requires_training:
            return search
        is_small = options.image_size < PRETRAINING_SIZE
        if is_small:
            search.add_enlarged_member()
        if options.flip:
            search.add_view("horizontal")
            search.add_view("vertical")
        if not search.is_finished and self._has_elongated_images():
            search.try_padding(self._load_padded_features)
        search.add_view("rotate180")
        search.add_view("rotate90")
        if options.color:
            search.add_view("grayscale")
        if not is_small:
            search.add_enlarged_member()
        return search

    def _has_elongated_images(self) -> bool:
        splits = self.images.splits
        if splits.tiles or not splits.names or "data.keep_aspect_ratio" in self.options.split_overrides.shared:
            return False
        ratios = sample_aspect_ratios([splits.names[row] for row in splits.labeled.rows])
        return bool(np.quantile(ratios or [1], 0.75) >= MIN_ELONGATION)

    def _load_padded_features(self, features: MemberFeatures) -> MemberFeatures | None:
        """Return a loader of the padded images, or None if padding changes which files are identical."""
        options = self.options.with_data(keep_aspect_ratio=True)
        images = load_image_source(options.build_probe_config([{"backbone": options.backbones[0]}]), self.device_config)
        return features.with_images(images, options) if images.splits.names == self.images.splits.names else None

    def _sample_pool(self, search: ProbeSearch, reserve: float) -> Split:
        """Return as much of the pool as there is time and memory to embed.

        Images that no probe would learn from get at most `POOL_SHARE` of the time limit.
        """
        image_seconds = search.best.image_seconds = search.features.estimate_image_seconds(search.members)
        useful_count = 0 if search.is_finished or self.options.requires_training else MAX_POOL_SIZE
        count = min(
            (self.budget.remaining_seconds - reserve - 2 * search.best.scores.seconds) / image_seconds,
            max(useful_count, POOL_SHARE * self.options.time_limit / image_seconds),
            MAX_POOL_VALUES / sum(search.features.load_table(search.members, self.validator.rows).block_sizes),
        )
        count = self.budget.decide(f"pool size for {search.members}", lambda: max(int(count), MIN_POOL_SAMPLE))
        return sample_pool(search.features.images.splits, max(count, self.options.label_budget))

    def _score_with_pool(self, table: FeatureTable) -> HeldOutScores:
        return score_probe(self.validator, table, "scoring", use_pool=True)

    def _compare_pool(
        self, baseline: Candidate, config: RunConfig, score: Callable[[], HeldOutScores]
    ) -> tuple[Candidate, str]:
        """Score the probe of `config`, which is that of `baseline` with the pool, and return the better one."""
        if not self.validator.has_pool():
            return baseline, "there are no unlabeled images to learn from"
        candidates = [baseline]
        if baseline.scores.scored_count >= MIN_SCORED_COUNT:
            self.options.log_fn(f"Trying {get_method_name(config)}.")
            candidates.append(Candidate(config, score(), baseline.image_seconds))
            self.comparison.candidates.append(candidates[-1])
        index, reason = select_method(self.validator.held_out, [candidate.scores for candidate in candidates])
        return candidates[index], reason

    def _compare_trained(self, search: ProbeSearch, probe: Candidate, reason: str) -> tuple[Candidate, str, Source]:
        """Return the best trained candidate if one is required or clearly better, and otherwise `probe`."""
        options = self.options
        member = search.members[0]
        backbone: dict[str, Any] = {"type": "Ensemble", "members": [member.build_config(options)]}  # It is cached.
        recipes: list[Recipe] = ["frozen"]
        if options.finetune is not False:
            member = Member(member.backbone_index, options.image_size)
            backbone = options.backbones[member.backbone_index]
            recipes = ["LoRA" if search.features.is_transformer[member.backbone_index] else "LastStages"]
            if "adapter" not in options.split_overrides.model:
                recipes.append("full")
        if options.requires_training or (options.finetune is None and not search.is_finished):
            image_seconds = search.features.estimate_image_seconds([member])
            trained_search = self._create_trained_search(backbone, image_seconds, search.check_flip)
            with skip_on_error("training the backbone", options.log_fn, is_optional=not options.requires_training):
                candidate, trained_reason = trained_search.run(recipes) or (probe, reason)
                if options.requires_training or is_clearly_better(
                    self.validator.held_out, candidate.scores, probe.scores
                ):
                    return candidate, trained_reason, trained_search.load_source(candidate.config)
        return probe, reason, build_batch_source(probe.config, self.device_config, self.images)

    def _create_trained_search(
        self, backbone: dict[str, Any], image_seconds: float, check_flip: Callable[[], bool]
    ) -> TrainedSearch:
        return TrainedSearch(
            self.images,
            self.options,
            backbone,
            image_seconds,
            check_flip,
            self.validator,
            self.trainer,
            self.comparison,
        )

    def _build_selection(
        self,
        selected: Candidate,
        reason: str,
        source: Source,
        probe: Probe,
        details: dict[str, Any],
        duplicate_rows: list[list[Any]],
    ) -> Selection:
        """Log the comparison, and return the result. `probe` is that of the labels alone, whichever is selected."""
        label_issues = rank_label_issues(source.splits, probe.held_out_logits)
        details = details | {
            "label_issues": summarize_label_issues(label_issues),
            "label_budget": self.options.label_budget,
        }
        comparison = self.comparison.summarize(self.validator, selected, reason, self.images.info) | details
        comparison["weights_digest"] = self.trainer.compute_weights_digest(selected.config)
        comparison["groups_digest"] = compute_groups_digest(self.images.splits)
        self.options.log_fn(describe_comparison(comparison))
        if comparison["scored"]:
            self.options.log_fn(describe_recall(comparison["recall"], self.images.splits.counts))
        held_out = self.validator.scored_split[selected.scores.is_scored]
        logits = torch.from_numpy(selected.scores.logits)
        return Selection(selected.config, source, comparison, duplicate_rows, held_out, logits, label_issues)
