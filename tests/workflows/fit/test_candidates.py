from pathlib import Path

import pytest

from sawtk.errors import SawtkError
from sawtk.workflows.fit.candidates import LABELS_ONLY, METHODS, get_method_name
from sawtk.workflows.fit.options import FitOptions
from sawtk.workflows.fit.overrides import split_overrides

BACKBONE = {"type": "TimmBackbone", "name": "resnet18"}


def build_configs(overrides, finetune=False):
    data = {"type": "ImageFiles", "files": {"labeled": ""}}
    options = FitOptions(Path("out"), [BACKBONE], False, data, finetune, True, True, 0, 600, overrides, print)
    recipe = "full" if finetune else "frozen"
    return {method: options.build_trained_config(BACKBONE, recipe, method) for method in METHODS}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"default_hooks.saw.max_ratio": 9}, ["FixMatch+SAW"]),
        ({"default_hooks": {"saw": {"max_ratio": 9}}}, ["FixMatch+SAW"]),
        ({"default_hooks": {"custom": {"type": "SAWHook", "max_ratio": 9}}}, ["FixMatch+SAW"]),
        ({"custom_hooks": [{"type": "SAWHook", "priority": "LOW"}]}, ["FixMatch+SAW"]),
        ({"model": {"threshold": 0.9}}, list(METHODS)[1:]),
        ({"model.balancers": {"shift": {"tau": 2}}}, ["FixMatch+LabelShift"]),
        ({"model.balancers.custom": {"type": "LabelShift", "tau": 2}}, ["FixMatch+LabelShift"]),
        ({"model.balancers.la.tau": 2}, [LABELS_ONLY]),
        ({"model": {"ema": {"decay": 0.9}}}, list(METHODS)),
    ],
)
def test_override_changes_only_the_candidates_that_support_it(overrides, expected):
    defaults = build_configs({})
    configs = build_configs(overrides)
    assert [method for method in METHODS if configs[method] != defaults[method]] == expected
    assert [get_method_name(config) for config in configs.values()] == list(METHODS)


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"model.type": "FlexMatch"}, "FlexMatch+SAW"),
        ({"model": {"type": "MixMatch"}}, "MixMatch+SAW"),
        ({"model": {"balancers": {"darp": {"type": "DARP"}}}}, "FixMatch+SAW+DARP"),
        ({"default_hooks.saw": None}, "FixMatch"),
    ],
)
def test_method_override_renames_the_candidate_and_preserves_the_baseline(overrides, expected):
    configs = build_configs(overrides)
    assert get_method_name(configs["FixMatch+SAW"]) == expected
    assert configs[LABELS_ONLY] == build_configs({})[LABELS_ONLY]


def test_algorithm_option_is_added_only_to_the_semi_supervised_configs():
    defaults = build_configs({}, finetune=True)
    configs = build_configs({"model.threshold": 0.9}, finetune=True)
    changed_keys = {method: configs[method].model.keys() ^ defaults[method].model.keys() for method in METHODS}
    assert changed_keys == {method: set() if method == LABELS_ONLY else {"threshold"} for method in METHODS}


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ({"model": {"backbone": {"name": "vit_tiny"}}, "env_cfg.threads": 1, "data": {"image_size": 8}}, []),
        ({"default_hooks": {"report": None, "saw": {"max_ratio": 9}}}, ["default_hooks.saw"]),
        ({"model.threshold": 0.9, "data.views.weak.0.scale": [0.5, 1]}, ["model.threshold", "data.views.weak.0.scale"]),
        ({"train_cfg": {"max_epochs": 1}}, ["train_cfg"]),
    ],
)
def test_only_overrides_that_a_probe_cannot_follow_require_training(overrides, expected):
    assert list(split_overrides(overrides).training) == expected


def test_backbone_override_changes_each_backbone():
    overrides = split_overrides({"model": {"backbone": {"name": "vit_tiny"}}, "model.backbone.strict": False})
    assert overrides.apply_to_backbone(BACKBONE) == {"type": "TimmBackbone", "name": "vit_tiny", "strict": False}


@pytest.mark.parametrize(
    "overrides", [{"model": {"treshold": 0.9}}, {"model.balancers.shfit.tau": 2}, {"custom_hooks": {"type": "SAWHook"}}]
)
def test_invalid_override_is_rejected(overrides):
    with pytest.raises(SawtkError):
        build_configs(overrides)
