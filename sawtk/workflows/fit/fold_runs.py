"""Trains a config on one fold with the ordinary training loop, and caches its predictions."""

import functools
import hashlib
import json
import shutil
import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sawtk.backbones.architecture import list_backbone_configs
from sawtk.checkpoints.work_dir import find_resume_checkpoint
from sawtk.config.schema import RunConfig
from sawtk.config.signature_defaults import complete_config
from sawtk.datasets import Source, Splits
from sawtk.engine.runner import Runner
from sawtk.files.atomic import write_json
from sawtk.inference.evaluator import iter_row_outputs
from sawtk.randomness import derive_seed
from sawtk.runtime.device import DeviceConfig
from sawtk.workflows.fit.budget import TimeBudget
from sawtk.workflows.fit.cross_validation import remove_validation


class FoldTrainer:
    """Stores the predictions of each finished fold in `cache_directory`, so that an interrupted `fit` can resume."""

    def __init__(self, device_config: DeviceConfig, cache_directory: Path, budget: TimeBudget) -> None:
        self.device_config = device_config
        self.cache_directory = cache_directory
        self.budget = budget
        self._charged_keys: set[str] = set()
        self._compute_file_digest = functools.cache(_compute_file_digest)

    def compute_weights_digest(self, config: RunConfig) -> str:
        """Return the digests of the backbone's weights files, or "" without any. The files can change between fits."""
        paths = [backbone.get("weights") for backbone in list_backbone_configs(config.model["backbone"])]
        return "".join(self._compute_file_digest(path) for path in paths if path)

    def predict_fold(self, config: RunConfig, source: Source, splits: Splits) -> Tensor:
        """Return the logits of `splits.val`, from the cache or by training without those images."""
        source = source.with_splits(splits)
        config_text = json.dumps(complete_config(config.to_dict())[0])
        digests = source.digest, compute_groups_digest(splits), self.compute_weights_digest(config)
        cache_key = f"{derive_seed(config_text, *digests):x}"
        result_path = self.cache_directory / f"fold-{cache_key}.json"
        if result_path.exists():
            result = json.loads(result_path.read_bytes())
            self.budget.charge(0 if cache_key in self._charged_keys else result["seconds"])
            self._charged_keys.add(cache_key)
            return torch.tensor(result["logits"])
        self._charged_keys.add(cache_key)
        start_time = time.monotonic()
        work_dir = self.cache_directory / cache_key
        overrides: dict[str, Any] = {"log_level": "ERROR", "default_hooks.report": None}
        if source.uses_cached_features:  # Such a run takes seconds, so it needs no checkpoint.
            overrides["default_hooks.checkpoint"] = None
        config = config.with_overrides(overrides | {"work_dir": work_dir, "resume": True})
        runner = Runner(config, self.device_config, source.with_splits(remove_validation(splits)))
        classifier = runner.train(find_resume_checkpoint(config)).build_classifier()
        logits = torch.cat(list(iter_row_outputs(classifier, source, splits.val.rows)))
        write_json(result_path, {"logits": logits.tolist(), "seconds": time.monotonic() - start_time})
        shutil.rmtree(work_dir)
        return logits


def compute_groups_digest(splits: Splits) -> str:
    """Return a hash of the groups. A probe depends on them, and `Source.digest` does not cover them."""
    return f"{derive_seed(json.dumps(splits.groups)):x}"


def _compute_file_digest(path: str) -> str:
    with Path(path).open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
