"""Builds a run's source from its config."""

from typing import Any

import torch

from sawtk import collectives
from sawtk.backbones.tile_pooling import is_pooled
from sawtk.config.schema import RunConfig
from sawtk.datasets import Dataset, ImageSource, Source, Splits
from sawtk.datasets.dataset import Views
from sawtk.datasets.feature_files import FeatureFiles
from sawtk.datasets.slide_tiles_index import TISSUE_DIRECTORY
from sawtk.errors import SawtkError
from sawtk.files.features import check_width
from sawtk.inference.bag_source import BagSource, TileFeatures
from sawtk.inference.feature_cache import FeatureCache, FeatureSource
from sawtk.inference.precomputed_source import PrecomputedSource
from sawtk.models import Encoder
from sawtk.registry import DATASETS
from sawtk.runtime.device import DeviceConfig


def build_dataset(config: RunConfig, **context: Any) -> Dataset:
    """Return the dataset of `config.data`, with its views and batch sizes. It has read no file yet."""
    directories = {
        "cache_dir": f"{config.work_dir}/cache",
        "overlay_directory": f"{config.work_dir}/{TISSUE_DIRECTORY}",
    }
    return DATASETS.build(config.data, **directories, **context)


def load_image_source(config: RunConfig, device_config: DeviceConfig, **context: Any) -> ImageSource:
    """Build and load `config.data`. The dataset receives each keyword of `context` that its signature names.

    The result for `FeatureFiles` holds the rows as they are in the files. Only `build_batch_source` makes them inputs.
    """
    dataset = build_dataset(config, **context)
    _check_backbone_matches_data(config, isinstance(dataset, FeatureFiles))
    with collectives.run_rank_zero_first():
        splits = dataset.load()
    if not isinstance(splits, Splits):
        raise SawtkError(
            f"{type(dataset).__name__}.load() returned a {type(splits).__name__}, but must return Splits. "
            "See docs/extending.md."
        )
    return ImageSource(dataset, splits, device_config.device)


def _check_backbone_matches_data(config: RunConfig, has_features: bool) -> None:
    backbone_type = config.model["backbone"]["type"]
    if has_features != (backbone_type == "Precomputed"):
        raise SawtkError(
            f"data.type={config.data['type']!r} has {'features' if has_features else 'images'}, which "
            f"model.backbone.type={backbone_type!r} cannot take. Use FeatureFiles and Precomputed together, or neither."
        )
    if has_features and not config.model.get("frozen"):
        raise SawtkError("Precomputed has no weights to train, but model.frozen is False. Set model.frozen=True.")


def build_batch_source(
    config: RunConfig, device_config: DeviceConfig, images: ImageSource, encoder: Encoder | None = None
) -> Source:
    """Return `images`, or a source of features: those of `FeatureFiles`, or those that `data.cached_views` caches."""
    if not images.splits.has_pixels:
        return _build_precomputed_source(config, images, encoder)
    if is_pooled(config.model["backbone"]):
        source = build_bag_source(config, device_config, images, encoder)
        if encoder is None:
            source.fit_pooling(images.splits.labeled)
        return source
    if not config.data.get("cached_views"):
        return images
    return FeatureSource(FeatureCache(images, _build_frozen_encoder(config, images, encoder), device_config))


def build_bag_source(
    config: RunConfig,
    device_config: DeviceConfig,
    images: ImageSource,
    encoder: Encoder | None = None,
    shared: BagSource | None = None,
) -> BagSource:
    """Return the source of a `PooledEnsemble`, without fitting its pooling. `shared` differs only in its pooling."""
    if not config.model.get("frozen") or not config.data.get("cached_views") or images.dataset.views != Views():
        raise SawtkError(
            "PooledEnsemble pools cached features of unaugmented tiles. "
            "Set model.frozen=True and data.cached_views=dict(labeled=1), and remove data.views."
        )
    encoder = _build_frozen_encoder(config, images, encoder)
    tile_features = shared.tile_features if shared else TileFeatures(images, encoder, device_config)
    return BagSource(tile_features, encoder, device_config)


def _build_frozen_encoder(config: RunConfig, images: ImageSource, encoder: Encoder | None) -> Encoder:
    """Check that the config allows cached features, and return `encoder` or, without one, the config's."""
    if not config.model.get("frozen"):
        raise SawtkError(
            "data.cached_views needs a frozen backbone, but model.frozen is False. "
            "Set model.frozen=True, or remove data.cached_views."
        )
    if config.load_from:
        raise SawtkError(
            f"load_from={config.load_from!r} would change the backbone under its cached features. "
            "Remove load_from or data.cached_views."
        )
    if encoder is None:
        info = images.info
        torch.manual_seed(config.randomness.seed)
        with collectives.run_rank_zero_first():
            encoder = Encoder(config.model["backbone"], info.image_size, info.mean, info.std, frozen=True)
    return encoder


def _build_precomputed_source(config: RunConfig, raw_source: Source, encoder: Encoder | None) -> Source:
    width = len(raw_source.example_input)
    if encoder is None:
        backbone = config.model["backbone"] | {"num_features": config.model["backbone"].get("num_features") or width}
        encoder = Encoder(backbone, 0, raw_source.dataset.mean, raw_source.dataset.std, frozen=True)
    check_width("Each row of the data", width, "the model", encoder.num_features)
    return PrecomputedSource(raw_source, encoder)


def load_source(config: RunConfig, device_config: DeviceConfig, encoder: Encoder | None = None) -> Source:
    if config.data["type"] == "LargeImageFiles" and not is_pooled(config.model["backbone"]):
        raise SawtkError(
            f"model.backbone.type={config.model['backbone']['type']!r} would see only the thumbnails of "
            "data.type='LargeImageFiles'. Use the backbone PooledEnsemble, or the dataset ImageFiles."
        )
    return build_batch_source(config, device_config, load_image_source(config, device_config), encoder)
