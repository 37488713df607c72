"""Builds the configs of the candidates that `fit` compares."""

import math
from typing import Any, Literal

from sawtk.algorithms import Algorithm
from sawtk.backbones.architecture import ENSEMBLE_TYPES
from sawtk.backbones.tile_pooling import is_pooled
from sawtk.config.io import import_modules, merge_overrides
from sawtk.config.schema import RunConfig
from sawtk.hooks import SAWHook
from sawtk.options import check_options, get_parameters
from sawtk.registry import ALGORITHMS, BALANCERS, HOOKS, resolve_entry
from sawtk.slides.bag_tiling import BagTiling
from sawtk.workflows.fit.overrides import SplitOverrides

LABELS_ONLY = "labels only"
# LabelShift's defaults are tuned for training from scratch, and over-predict rare classes on pretrained features.
_LABEL_SHIFT = {"type": "LabelShift", "tau": 1, "lean": 0, "correction": 0.15, "labeled_view": "weak"}
METHODS: dict[str, dict[str, Any]] = {
    LABELS_ONLY: {"model.type": "Supervised", "model.balancers.la.type": "LogitAdjustment"},
    "FixMatch+SAW": {"model.type": "FixMatch", "default_hooks.saw.type": "SAWHook"},
    "FixMatch+PoolPrior": {"model.type": "FixMatch", "model.balancers.prior.type": "PoolPrior"},
    "FixMatch+LabelShift": {"model.type": "FixMatch", "model.balancers.shift": _LABEL_SHIFT},
}
PROBE = "probe"
POOL_PROBE = "probe+pool"
Recipe = Literal["frozen", "LoRA", "LastStages", "full"]
"""What gradient steps train: the head alone, an adapter, or the whole backbone."""
NUM_EPOCHS = 6
MIN_STEPS = 150
MAX_STEPS = 6000
STAIN_SIGMAS = (0.05, 0.2)
"""Of the weak and the strong view of a tile."""
CACHED_VIEWS = {"labeled": 3, "weak": 1, "strong": 1, "strong_share": 0.125}
_FROZEN_RECIPE = {
    "model.frozen": True,
    "data.batch_size": {"labeled": 128, "unlabeled": 256},
    "optim_wrapper.optimizer": {"type": "SGD", "lr": 4.0, "weight_decay": 2e-4},
}
_ADAPTATION_RECIPE = {
    "model.frozen": False,
    "data.batch_size": {"labeled": 16, "unlabeled": 16},
    "default_hooks.probe": {},
    "optim_wrapper.optimizer": {"type": "AdamW", "lr": 1e-3, "weight_decay": 0.05},
    "optim_wrapper.backbone_lr_scale": "auto",
    "optim_wrapper.clip_grad_norm": 1.0,
}
_RECIPES: dict[Recipe, dict[str, Any]] = {
    "frozen": _FROZEN_RECIPE,
    "LoRA": _ADAPTATION_RECIPE | {"model.adapter": {"type": "LoRA"}},
    # Batches of 16 estimate BatchNorm's statistics poorly, and the initial head assumes the pretrained ones.
    "LastStages": _ADAPTATION_RECIPE | {"model.adapter": {"type": "LastStages", "update_statistics": False}},
    "full": _ADAPTATION_RECIPE | {"optim_wrapper.layer_decay": 0.85},
}


def build_probe_config(
    data: dict[str, Any], backbone: dict[str, Any], use_pool: bool, overrides: SplitOverrides
) -> dict[str, Any]:
    """Return the config of a run without gradient steps, whose head ProbeHook fits."""
    config = {
        "data": data | ({"cached_views": {"labeled": 1}} if _has_pixels(data) else {}),
        "model": {"type": "Supervised", "backbone": backbone, "frozen": True},
        "default_hooks": {"probe": {"use_pool": use_pool}},
        "optim_wrapper": {"optimizer": {"type": "SGD", "lr": 1e-3}},
        "train_cfg": {"max_epochs": 1, "iters_per_epoch": 0, "average_last": 1},
    }
    return merge_overrides(config, overrides.shared)


def build_trained_config(
    data: dict[str, Any],
    backbone: dict[str, Any],
    recipe: Recipe,
    method: str,
    label_count: int,
    length: float,
    flip: bool,
    color: bool,
    overrides: SplitOverrides,
) -> dict[str, Any]:
    """Return the config of one of `METHODS`, with the overrides that apply to it.

    The step count gives about 30 passes over `label_count` images for a head, and 10 for a backbone. It is clamped to
    `MIN_STEPS` and `MAX_STEPS`, and then multiplied by `length`.
    """
    base = {
        "data": data,
        "model": {"type": "FixMatch", "backbone": backbone},
        "param_scheduler": {"shape": "cosine", "warmup": 0.05},
        "train_cfg": {"max_epochs": NUM_EPOCHS, "average_last": 1},
    }
    views = _build_views(recipe, flip, color, is_tiled=data["type"] == "SlideTiles") if _has_pixels(data) else {}
    base = merge_overrides(base, _RECIPES[recipe] | views)
    base["data"] |= data
    user_keys = overrides.shared | overrides.training
    requested = merge_overrides(base, user_keys)
    import_modules((requested.get("custom_imports") or {}).get("imports", ()))
    algorithm_options = get_parameters(resolve_entry(ALGORITHMS, requested["model"])[0])[0].keys()
    image_count = (30 if recipe == "frozen" else 10) * label_count
    step_count = length * min(max(image_count / base["data"]["batch_size"]["labeled"], MIN_STEPS), MAX_STEPS)
    method_keys = {"train_cfg.iters_per_epoch": math.ceil(step_count / NUM_EPOCHS), **METHODS[method]}
    if recipe == "frozen" and "threshold" in algorithm_options:
        method_keys["model.threshold"] = 0.6  # A linear head with weight decay seldom reaches a confidence of 0.95.
    if "type" in (overrides.model.get("adapter") or {}):
        base["model"].pop("adapter", None)
    if requested.get("load_from"):  # The probe would replace the loaded head.
        base.get("default_hooks", {}).pop("probe", None)
    config = merge_overrides(merge_overrides(base, method_keys), user_keys)
    check_options("config", RunConfig, config)
    _filter_saw_hooks(config, method)
    if recipe == "frozen" and (saw_hook := config["default_hooks"].get("saw")):
        saw_hook.setdefault("damping", 0.5)
    _filter_balancers(config["model"], method)
    if method == LABELS_ONLY:
        unsupported = algorithm_options - get_parameters(Algorithm)[0].keys()
        config["model"] = {key: value for key, value in config["model"].items() if key not in unsupported}
        config["model"]["type"] = "Supervised"
    return config


def _has_pixels(data: dict[str, Any]) -> bool:
    return data["type"] != "FeatureFiles"


def _build_views(recipe: Recipe, flip: bool, color: bool, is_tiled: bool) -> dict[str, Any]:
    """For tiles, stain jitter replaces RandAugment's color operations, which include solarization."""
    flip_type = "RandomDihedral" if is_tiled else "RandomFlip"
    geometry = [{"type": "RandomResizedCrop", "scale": [0.7, 1.0]}, *[{"type": flip_type}] * flip]
    weak, strong = (
        [*geometry, *[{"type": "StainJitter", "sigma": sigma}] * (color and is_tiled)] for sigma in STAIN_SIGMAS
    )
    strong += [
        {"type": "RandAugment", "num_ops": 2, "colour": color and not is_tiled},
        {"type": "Cutout", "size": [0, 0.3]},
    ]
    cached_views = {"data.cached_views": CACHED_VIEWS}
    return {"data.views": {"weak": weak, "strong": strong}} | (cached_views if recipe == "frozen" else {})


def get_backbone_name(config: RunConfig) -> str:
    """Return the names of the backbones, with their image sizes, views and adaptation."""
    model = config.model
    if model["backbone"]["type"] in ENSEMBLE_TYPES:
        name = " + ".join(map(_get_member_name, model["backbone"]["members"]))
        if is_pooled(model["backbone"]):
            name += f", {model['backbone']['pooling']} of {BagTiling.from_dict(model['backbone']['tiling']).describe()}"
    else:
        name = get_architecture_name(model["backbone"])
    adaptation = "" if model.get("frozen") else (model.get("adapter") or {"type": "fine-tuned"})["type"]
    return ", ".join(filter(None, [name, adaptation, "padded" if config.data.get("keep_aspect_ratio") else ""]))


def get_architecture_name(backbone: dict[str, Any]) -> str:
    return backbone.get("name") or backbone["type"]


def _get_member_name(member: dict[str, Any]) -> str:
    details = [f"{member['image_size']} px", *member["views"][1:]]
    return f"{get_architecture_name(member['backbone'])} ({', '.join(details)})"


def get_method_name(config: RunConfig) -> str:
    """Return a name made of the algorithm, hook and balancers in `config`, which overrides may have changed."""
    if not config.train_cfg.iters_per_epoch:
        return POOL_PROBE if config.default_hooks["probe"].get("use_pool") else PROBE
    if config.model["type"] == "Supervised":
        return LABELS_ONLY
    balancers = [balancer["type"] for balancer in config.model.get("balancers", {}).values()]
    return "+".join([config.model["type"], *["SAW"] * _count_saw_hooks(config.to_dict()), *balancers])


def _is_saw_hook(hook: Any) -> bool:
    hook_class = None
    if isinstance(hook, dict) and "type" in hook:
        hook_class, _ = resolve_entry(HOOKS, {key: value for key, value in hook.items() if key != "priority"})
    return isinstance(hook_class, type) and issubclass(hook_class, SAWHook)


def _count_saw_hooks(config: dict[str, Any]) -> int:
    return sum(map(_is_saw_hook, [*config["default_hooks"].values(), *config["custom_hooks"]]))


def _filter_saw_hooks(config: dict[str, Any], method: str) -> None:
    """Remove every SAWHook unless `method` has one. In that case, a SAWHook under another key replaces it."""
    default_hooks = config.setdefault("default_hooks", {})
    custom_hooks = config.setdefault("custom_hooks", [])
    if "default_hooks.saw.type" not in METHODS[method]:
        default_hooks.pop("saw", None)
        config["default_hooks"] = {key: hook for key, hook in default_hooks.items() if not _is_saw_hook(hook)}
        config["custom_hooks"] = [hook for hook in custom_hooks if not _is_saw_hook(hook)]
    elif default_hooks.get("saw") == {"type": "SAWHook"} and _count_saw_hooks(config) > 1:
        del default_hooks["saw"]


def _filter_balancers(model: dict[str, Any], method: str) -> None:
    """Keep a recipe's balancer only in that recipe, and any other balancer only in the semi-supervised ones.

    An entry belongs to the recipe that has its type or, if it has no type, its key.
    """
    recipes = {name: merge_overrides({}, recipe)["model"].get("balancers", {}) for name, recipe in METHODS.items()}
    method_by_key = {key: name for name, balancers in recipes.items() for key in balancers}
    method_by_type = {recipes[name][key]["type"]: name for key, name in method_by_key.items()}
    selected_balancers: dict[str, Any] = {}
    for key, balancer in (model.pop("balancers", None) or {}).items():
        if not balancer:
            continue
        if key in method_by_key and isinstance(balancer, dict) and "type" not in balancer:
            owner_method: str | None = method_by_key[key]
        else:
            owner_method = method_by_type.get(resolve_entry(BALANCERS, balancer)[0].__name__)
        if owner_method == method:
            for default_key, default in recipes[method].items():
                # A balancer of the same type under another key replaces the recipe's.
                if selected_balancers.get(default_key) == default:
                    balancer = selected_balancers.pop(default_key) | balancer
        if owner_method == method or (owner_method is None and method != LABELS_ONLY):
            selected_balancers[key] = balancer
    if selected_balancers:
        model["balancers"] = selected_balancers
