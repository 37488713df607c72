"""The config of a 20-step run on the toy dataset, and overrides that select each method."""

from sawtk.config.io import merge_overrides, write_config
from sawtk.registry import ADAPTERS, ALGORITHMS, BALANCERS

_WEAK_TRANSFORMS = [dict(type="RandomCrop", padding=1), dict(type="RandomFlip")]
BASE_CONFIG = dict(
    custom_imports=dict(imports=["toy"]),
    data=dict(
        type="Toy",
        labeled=dict(head=20, ratio=10, shape="middle"),
        unlabeled=dict(head=30, ratio=5),
        pool_includes_labeled=True,
        batch_size=dict(labeled=8, unlabeled=12),
        views=dict(
            weak=_WEAK_TRANSFORMS,
            strong=[*_WEAK_TRANSFORMS, dict(type="RandAugment", num_ops=1), dict(type="Cutout", size=0.3)],
        ),
    ),
    model=dict(type="FixMatch", backbone=dict(type="toy_net")),
    optim_wrapper=dict(optimizer=dict(type="AdamW", lr=0.2, weight_decay=0.01)),
    param_scheduler=dict(shape="cosine", warmup=0.1),
    train_cfg=dict(max_epochs=4, iters_per_epoch=5),
    default_hooks=dict(saw=dict(type="SAWHook"), report=None),
    custom_hooks=[dict(type="SignalHook")],
    env_cfg=dict(device="cpu", precision="float32", threads=1),
    log_level="WARNING",
)


def list_builtin_entries(registry):
    registry.import_from_location()
    return [name for name, entry in registry.module_dict.items() if entry.__module__.startswith("sawtk.")]


ADAPTER_NAMES = list_builtin_entries(ADAPTERS)
ALGORITHM_NAMES = list_builtin_entries(ALGORITHMS)
BALANCER_NAMES = list_builtin_entries(BALANCERS)
# Options without which a balancer would have no effect within 20 steps.
_SHORT_RUN_OPTIONS = {"DASO": dict(interval=3), "DARP": dict(interval=3), "CReST": dict(generations=3, align=True)}


def get_balancer_overrides(name):
    return {"model.balancers.method": dict(type=name, **_SHORT_RUN_OPTIONS.get(name, {}))}


_VIT_OPTIONS = dict(patch_size=4, embed_dim=16, depth=3, drop_path_rate=0.1)
_BACKBONES_BY_ADAPTER = {
    "LoRA": dict(type="TimmBackbone", name="test_vit", options=_VIT_OPTIONS),
    "LastStages": dict(type="QuickNet", widths=[8, 8, 8]),
}


def get_adapter_overrides(name):
    """Return overrides that select the adapter, and a small backbone that it supports."""
    backbone = dict(_delete_=True, **_BACKBONES_BY_ADAPTER[name])
    return {"model.adapter": dict(type=name), "model.backbone": backbone, "optim_wrapper.optimizer.lr": 0.01}


ALL_METHOD_OVERRIDES = {
    **{name: {"model.type": name} for name in ALGORITHM_NAMES},
    **{name: get_balancer_overrides(name) for name in BALANCER_NAMES},
}


def make_config(overrides=None):
    return merge_overrides(BASE_CONFIG, overrides or {})


def write_config_file(directory, overrides=None):
    write_config(directory / "toy_config.py", make_config(overrides))
    return directory / "toy_config.py"
