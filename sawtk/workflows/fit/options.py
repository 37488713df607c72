"""The arguments of `fit`, in the form that its steps take."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sawtk.config.io import merge_overrides
from sawtk.config.schema import EnvOptions, RunConfig
from sawtk.inference.acquisition import DEFAULT_LABEL_BUDGET
from sawtk.options import check_value
from sawtk.slides.bag_tiling import BagTiling
from sawtk.workflows.fit.candidates import Recipe, build_probe_config, build_trained_config
from sawtk.workflows.fit.overrides import SplitOverrides, split_overrides
from sawtk.workflows.load_config import load_run_config


@dataclass(frozen=True)
class FitOptions:
    """The arguments of `fit` that apply to every candidate.

    Attributes:
        backbones: The config of each backbone to compare, with the overrides of `model.backbone`.
        has_default_backbones: Whether the user named none. Then a later one that cannot be loaded is left out.
        varies_image_size: Whether a backbone may run at another size than that of the decoded images.
        data: Keys of the `data` config. `load_fit_images` adds the paths of the splits and the default image size.
        finetune: Whether the backbone must be trained, or must not be. None compares both, if there is time.
        tiling: The finest tiles, if the model must pool tiles. With `has_fixed_scale`, no coarser ones are tried.
    """

    work_dir: Path
    backbones: list[dict[str, Any]]
    has_default_backbones: bool
    data: dict[str, Any]
    finetune: bool | None
    flip: bool
    color: bool
    seed: int
    time_limit: float
    overrides: Mapping[str, Any]
    log_fn: Callable[[str], object]
    varies_image_size: bool = False
    label_budget: int = DEFAULT_LABEL_BUDGET
    tiling: BagTiling | None = None
    has_fixed_scale: bool = False

    @functools.cached_property
    def split_overrides(self) -> SplitOverrides:
        return split_overrides(self.overrides)

    @property
    def requires_training(self) -> bool:
        """Whether the model must come from gradient steps, because a probe could not follow the arguments."""
        return bool(self.finetune or self.split_overrides.training)

    @property
    def image_size(self) -> int:
        return self.data["image_size"]

    def with_data(self, **data: Any) -> "FitOptions":
        return dataclasses.replace(self, data=self.data | data)

    def build_probe_config(self, members: list[dict[str, Any]] | None, use_pool: bool = False) -> RunConfig:
        """Return the config of a probe on an Ensemble of `members` or, with None, on precomputed features."""
        backbone = self.backbones[0] if members is None else {"type": "Ensemble", "members": members}
        return self._load_config(build_probe_config(self.data, backbone, use_pool, self.split_overrides))

    def build_trained_config(
        self,
        backbone: dict[str, Any],
        recipe: Recipe,
        method: str,
        label_count: int = 1,
        length: float = 1,
        flip: bool = False,
    ) -> RunConfig:
        """Return the config of one of `METHODS`. `label_count` and the fraction `length` set its step count."""
        arguments = (recipe, method, label_count, length, flip, self.color)
        return self._load_config(build_trained_config(self.data, backbone, *arguments, self.split_overrides))

    def _load_config(self, config: dict[str, Any]) -> RunConfig:
        return load_run_config({"randomness": {"seed": self.seed}} | config, {"work_dir": self.work_dir})


def parse_env_options(overrides: Mapping[str, Any]) -> EnvOptions:
    """Return the `env_cfg` of every candidate. No recipe sets that section, so it depends only on `overrides`."""
    section = merge_overrides({"env_cfg": {}}, overrides)["env_cfg"]
    check_value("config.env_cfg", EnvOptions, section)
    return EnvOptions(**section)
