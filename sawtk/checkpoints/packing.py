"""Converts between a `Classifier` and the `preprocessing` and `classifier` entries of a checkpoint."""

from typing import Any

from torch import Tensor
from torch.random import fork_rng

from sawtk.backbones.architecture import list_backbone_configs, remove_weight_sources
from sawtk.checkpoints.format import load_weights
from sawtk.config.schema import RunConfig
from sawtk.datasets import Splits
from sawtk.errors import SawtkError
from sawtk.files.images.intensity import IntensityRanges
from sawtk.models import Classifier, Encoder
from sawtk.options import get_parameters
from sawtk.registry import BACKBONES, DATASETS, resolve_entry


def get_encoder_state(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    state = checkpoint["classifier"]["state"]
    return {key.removeprefix("encoder."): value for key, value in state.items() if key.startswith("encoder.")}


def get_intensity_ranges(checkpoint: dict[str, Any]) -> IntensityRanges:
    """Return the checkpoint's intensity ranges. Release 0.1.0 stored none, and always used `fixed`."""
    return checkpoint["preprocessing"].get("intensity_ranges", "fixed")


def get_keep_aspect_ratio(checkpoint: dict[str, Any]) -> bool:
    """Return whether the checkpoint's images are padded. Release 0.1.0 always stretched them."""
    return checkpoint["preprocessing"].get("keep_aspect_ratio", False)


def apply_preprocessing(config: RunConfig, checkpoint: dict[str, Any]) -> RunConfig:
    """Return `config` with the checkpoint's decoding options, if the dataset has those options."""
    parameters, _ = get_parameters(resolve_entry(DATASETS, config.data)[0])
    if "tiles" in parameters and (tile_options := checkpoint["preprocessing"].get("tiles")):
        return config.with_overrides({"data.tiles": (config.data.get("tiles") or {}) | tile_options})
    if "intensity_ranges" not in parameters:  # The dataset does not use sawtk's decoder.
        return config
    options = {
        "intensity_ranges": get_intensity_ranges(checkpoint),
        "keep_aspect_ratio": get_keep_aspect_ratio(checkpoint),
    }
    data = config.data | {name: value for name, value in options.items() if name in parameters}
    return RunConfig.from_dict(config.to_dict() | {"data": data})


def pack_classifier(classifier: Classifier, splits: Splits) -> dict[str, Any]:
    """Return the entries that prediction needs. Tensors that share storage with the EMA's are saved only once."""
    encoder = classifier.encoder
    backbone = remove_weight_sources(encoder.backbone_config)
    return {
        "preprocessing": {
            "image_size": encoder.image_size,
            "mean": encoder.mean.tolist(),
            "std": encoder.std.tolist(),
            "intensity_ranges": splits.intensity_ranges,
            "keep_aspect_ratio": splits.keep_aspect_ratio,
            **({"tiles": splits.tiles.options.to_checkpoint()} if splits.tiles else {}),
        },
        "classifier": {
            "backbone": backbone,
            "frozen": encoder.normalize_features,
            "module": resolve_entry(BACKBONES, backbone)[0].__module__,
            "state": classifier.state_dict(),
        },
    }


def _build_encoder(checkpoint: dict[str, Any], frozen: bool) -> Encoder:
    """Build the checkpoint's encoder with placeholder weights, mean and std, which its state replaces."""
    backbone = remove_weight_sources(checkpoint["classifier"]["backbone"])
    return Encoder(backbone, checkpoint["preprocessing"]["image_size"], (0, 0, 0), (1, 1, 1), frozen)


@fork_rng(devices=[])  # Initializing the backbone must not advance the caller's generator.
def unpack_classifier(checkpoint: dict[str, Any]) -> Classifier:
    """Build the inference model. The module of a custom backbone must have been imported already."""
    packed_classifier = checkpoint["classifier"]
    backbone = packed_classifier["backbone"]
    state = packed_classifier["state"]
    if backbone["type"] not in BACKBONES.module_dict:
        raise SawtkError(
            f"The checkpoint's backbone {backbone['type']!r} comes from the module {packed_classifier['module']!r}. "
            "If you trust that module, name it in --custom-imports."
        )
    encoder = _build_encoder(checkpoint, packed_classifier["frozen"])
    classifier = Classifier(encoder, state["weight"], state["bias"])
    load_weights(classifier, state, "the checkpoint")
    return classifier.requires_grad_(False).eval()


def restore_encoder(checkpoint: dict[str, Any] | None) -> Encoder | None:
    """Return the checkpoint's timm encoder, so that resuming needs neither the initial weights nor a download.

    Return None for a new run and for other backbones, which are built from the run's config.
    """
    if checkpoint is None:
        return None
    backbones = list_backbone_configs(checkpoint["classifier"]["backbone"])
    if any(backbone["type"] != "TimmBackbone" for backbone in backbones):
        return None
    encoder = _build_encoder(checkpoint, checkpoint["config"]["model"].get("frozen", False))
    load_weights(encoder, get_encoder_state(checkpoint), "the checkpoint")
    return encoder
