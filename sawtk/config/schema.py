"""The typed form of a run's config. Field names are the config's keys."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from sawtk.config.io import merge_overrides, to_builtin_types
from sawtk.errors import make_unknown_name_error
from sawtk.options import Count, Fraction, NonNegative, NonNegativeInt, Positive, Range, check_options

DEFAULT_HOOK_TYPES = {
    "logger": "LoggerHook",
    "checkpoint": "CheckpointHook",
    "report": "ReportHook",
    "saw": "SAWHook",
    "probe": "ProbeHook",
}
_ENABLED_HOOK_KEYS = ("logger", "checkpoint", "report")


@dataclass(frozen=True)
class OptimOptions:
    """The `optim_wrapper` section."""

    optimizer: dict
    decay_norm_and_bias: bool = False
    backbone_lr_scale: NonNegative | Literal["auto"] = 1.0
    clip_grad_norm: Positive | None = None
    layer_decay: Annotated[float, Range(1e-9, 1, "a number above 0 and at most 1")] = 1.0


@dataclass(frozen=True)
class LRSchedule:
    """The `param_scheduler` section."""

    shape: Literal["constant", "linear", "cosine", "fixmatch_cosine"] = "constant"
    warmup: Fraction = 0.0

    def compute_factor(self, progress: float) -> float:
        """Return the learning rate's multiplier at `progress`, which runs from 0 to 1."""
        if progress < self.warmup:
            return progress / self.warmup
        decay_progress = (progress - self.warmup) / (1 - self.warmup)
        shapes: dict[str, Callable[[], float]] = {
            "constant": lambda: 1.0,
            "linear": lambda: 1 - decay_progress,
            "cosine": lambda: (1 + math.cos(math.pi * decay_progress)) / 2,
            "fixmatch_cosine": lambda: math.cos(7 * math.pi * decay_progress / 16),
        }
        return shapes[self.shape]()


@dataclass(frozen=True)
class TrainOptions:
    """The `train_cfg` section."""

    max_epochs: Count
    iters_per_epoch: NonNegativeInt = 500
    """With 0, the run has no gradient steps, and ProbeHook fits the model."""
    val_interval: Count = 1
    """Evaluate after every `val_interval` epochs, and after the last."""
    average_last: Count = 20
    """The headline scores are the mean of this many final evaluations."""


@dataclass(frozen=True)
class EnvOptions:
    """The `env_cfg` section."""

    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    fast: bool = True
    """False runs eager PyTorch in its default memory format, and makes the `auto` precision float32."""
    threads: Count | None = None
    sync_bn: bool = False


@dataclass(frozen=True)
class RandomnessOptions:
    """The `randomness` section."""

    seed: Annotated[int, Range(0, 2**32 - 1, "an integer from 0 to 2**32 - 1")] = 0


@dataclass(frozen=True)
class CustomImports:
    """The `custom_imports` section."""

    imports: list | str
    allow_failed_imports: Literal[False] = False


TYPED_SECTIONS: dict[str, type] = {
    "optim_wrapper": OptimOptions,
    "train_cfg": TrainOptions,
    "param_scheduler": LRSchedule,
    "env_cfg": EnvOptions,
    "randomness": RandomnessOptions,
}


@dataclass(frozen=True)
class RunConfig:
    """A run's config. Create it with `from_dict`.

    Sections that name a registry entry stay dicts, because that entry's signature defines their keys.
    """

    model: dict
    data: dict
    optim_wrapper: OptimOptions
    train_cfg: TrainOptions
    param_scheduler: LRSchedule = field(default_factory=LRSchedule)
    default_hooks: dict = field(default_factory=dict)
    custom_hooks: list = field(default_factory=list)
    val_evaluator: list = field(default_factory=list)
    env_cfg: EnvOptions = field(default_factory=EnvOptions)
    randomness: RandomnessOptions = field(default_factory=RandomnessOptions)
    visualizer: dict | None = None
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = "INFO"
    custom_imports: CustomImports | None = None
    work_dir: str = "work_dirs/run"
    load_from: str | None = None
    resume: bool | str = False
    _explicit_sections: dict = field(default_factory=dict, init=False, repr=False, compare=False)
    """The typed sections without their defaults, so that a checkpoint can record which options were left unset."""

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "RunConfig":
        """Validate the top-level keys and the typed sections of `values`, and add the default hooks."""
        values = to_builtin_types(values)
        check_options("config", cls, values)
        explicit_sections = {key: values.get(key, {}) for key in TYPED_SECTIONS}
        fields = values | {key: TYPED_SECTIONS[key](**section) for key, section in explicit_sections.items()}
        fields["default_hooks"] = _add_default_hooks(values.get("default_hooks", {}))
        if values.get("custom_imports"):
            explicit_sections["custom_imports"] = values["custom_imports"]
            fields["custom_imports"] = CustomImports(**values["custom_imports"])
        config = cls(**fields)
        config._explicit_sections.update(explicit_sections)
        return config

    def to_dict(self) -> dict[str, Any]:
        """Return a deep copy made of builtin types. Options that were left at their defaults are absent."""
        values = {item.name: getattr(self, item.name) for item in dataclasses.fields(self) if item.init}
        return to_builtin_types(values | self._explicit_sections)

    def with_overrides(self, overrides: Mapping[str, Any]) -> "RunConfig":
        """Return a copy with the dotted keys of `overrides` merged in."""
        return self.from_dict(merge_overrides(self.to_dict(), overrides))

    @property
    def hook_configs(self) -> list[Any]:
        """The configs of the enabled default hooks, then those of the custom hooks."""
        return [hook for hook in (*self.default_hooks.values(), *self.custom_hooks) if hook]


def _add_default_hooks(explicit_hooks: dict[str, Any]) -> dict[str, Any]:
    hooks: dict[str, Any] = {key: {} for key in _ENABLED_HOOK_KEYS} | explicit_hooks
    for key, hook in hooks.items():
        if isinstance(hook, dict) and key in DEFAULT_HOOK_TYPES:
            hooks[key] = {"type": DEFAULT_HOOK_TYPES[key], **hook}
        elif isinstance(hook, dict) and "type" not in hook:
            raise make_unknown_name_error("default_hooks key", key, DEFAULT_HOOK_TYPES, "A custom hook needs a type.")
    return hooks
