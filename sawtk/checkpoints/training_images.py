"""The checkpoint entry `training_images`: hashes that identify a run's images and groups without containing them."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch

from sawtk.datasets import Source, Splits
from sawtk.datasets.feature_files import FeatureFiles
from sawtk.datasets.image_files import ImageFiles
from sawtk.files.cache import compute_short_hash
from sawtk.files.images.decode import DECODER_VERSION
from sawtk.files.listings.groups import get_group_key

CHECKPOINT_KEY = "training_images"
SLIDES_CHECKPOINT_KEY = "training_slides"
# A source is immutable, so its entry is computed at the first save only.
_entries_by_source: WeakKeyDictionary[Source, dict[str, Any]] = WeakKeyDictionary()


class TrainingImages(NamedTuple):
    """The int64 hashes of a run's images, rows of features, or slides.

    Attributes:
        unlabeled: Empty unless the run trained on its pool.
        groups: The groups of the labeled images.
        image_size: The side of the decoded images that were hashed. It is 0 for features and slides.
    """

    labeled: np.ndarray
    unlabeled: np.ndarray
    val: np.ndarray
    groups: np.ndarray
    image_size: int
    decoder_version: str = DECODER_VERSION


def compact_digests(digests: Iterable[str]) -> np.ndarray:
    """Reduce hexadecimal 128-bit digests to int64 `[N]`. Two images' digests can differ in the second half only."""
    halves = np.frombuffer(bytes.fromhex("".join(digests)), "<i8").reshape(-1, 2)
    return halves[:, 0] ^ halves[:, 1]


def hash_group_names(names: Iterable[str]) -> np.ndarray:
    """Return int64 `[N]`. Spellings of one group, such as `Lot_007` and `lot7`, have the same hash."""
    keys = (get_group_key(name).encode(errors="backslashreplace") for name in names)
    return compact_digests(compute_short_hash(key).hex() for key in keys)


def trains_on_pool(config: Mapping[str, Any]) -> bool:
    """Return whether a run with the stored `config` fits any weight to its unlabeled images."""
    hooks = (*config["default_hooks"].values(), *config["custom_hooks"])
    has_pool_probe = any(isinstance(hook, Mapping) and hook.get("use_pool") for hook in hooks)
    return config["model"]["type"] != "Supervised" or has_pool_probe


def hash_splits(splits: Splits, includes_pool: bool) -> TrainingImages:
    """Return the hashes of `splits`. Without `splits.keys`, they are computed from the pixels."""

    def hash_rows(rows: np.ndarray) -> np.ndarray:
        if keys := splits.keys:
            return compact_digests(keys[row] for row in rows.tolist())
        return compact_digests(compute_short_hash(splits.images[row].tobytes()).hex() for row in rows)

    labeled_rows = splits.labeled.rows
    groups = splits.given_groups or splits.groups
    group_names = {name for row in labeled_rows.tolist() if groups and (name := groups[row])}
    return TrainingImages(
        labeled=hash_rows(labeled_rows),
        unlabeled=hash_rows(splits.unlabeled.rows if includes_pool else labeled_rows[:0]),
        val=hash_rows(splits.val.rows),
        groups=np.unique(hash_group_names(group_names)),
        image_size=splits.images[labeled_rows[:1]].shape[1] if splits.has_pixels else 0,
    )


def hash_slides(splits: Splits, includes_pool: bool) -> TrainingImages:
    """Return the hashes of each split's slides, from `compute_slide_digest`. A group is a patient or a stem."""
    tiles = splits.tiles
    assert tiles is not None
    labeled, unlabeled, val = (
        [tiles.slides[index] for index in np.unique(tiles.slide_indices[split.rows])]
        for split in (splits.labeled, splits.unlabeled, splits.val)
    )
    return TrainingImages(
        labeled=compact_digests(slide.digest for slide in labeled),
        unlabeled=compact_digests(slide.digest for slide in unlabeled if includes_pool),
        val=compact_digests(slide.digest for slide in val),
        groups=np.unique(hash_group_names(slide.source.group for slide in labeled)),
        image_size=0,
    )


def pack_training_images(source: Source, config: Mapping[str, Any]) -> dict[str, Any]:
    """Return the checkpoint's entry under its key, or nothing for a dataset whose hashes sawtk does not define."""
    splits = source.splits
    if not (splits.tiles or (isinstance(source.dataset, ImageFiles | FeatureFiles) and splits.keys)):
        return {}
    key, compute_hashes = (SLIDES_CHECKPOINT_KEY, hash_slides) if splits.tiles else (CHECKPOINT_KEY, hash_splits)
    if source not in _entries_by_source:
        fields = compute_hashes(splits, trains_on_pool(config))._asdict()
        _entries_by_source[source] = {
            name: torch.from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in fields.items()
        }
    return {key: _entries_by_source[source]}


def unpack_training_images(checkpoint: Mapping[str, Any], key: str = CHECKPOINT_KEY) -> TrainingImages | None:
    """Return the hashes of the images or, with `SLIDES_CHECKPOINT_KEY`, those of the slides."""
    if not (entry := checkpoint.get(key)):
        return None
    fields: dict[str, Any] = {name: value.numpy() if torch.is_tensor(value) else value for name, value in entry.items()}
    return TrainingImages(**fields)
