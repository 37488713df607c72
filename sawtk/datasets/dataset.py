"""The base class of datasets, its options, and the splits that it loads."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from sawtk.errors import SawtkError
from sawtk.files.images.intensity import IntensityRanges
from sawtk.options import Count, Fraction, to_dataclass
from sawtk.transforms import Compose

if TYPE_CHECKING:
    from sawtk.datasets.slide_tiles_store import TileStore

NO_LABEL = -1


class RowStore(Protocol):
    """An array in memory or on disk, indexed by arrays of row indices."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any, /) -> np.ndarray: ...


@dataclass(frozen=True)
class Split:
    """Row indices `[N]` into a dataset's images, and their class indices `[N]` (`NO_LABEL` where unknown)."""

    rows: np.ndarray
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> "Split":
        return Split(self.rows[index], self.labels[index])

    def __add__(self, split: "Split") -> "Split":
        return Split(np.concatenate([self.rows, split.rows]), np.concatenate([self.labels, split.labels]))


@dataclass(frozen=True)
class Splits:
    """A loaded dataset. The labels of `unlabeled`, where known, are used only for diagnostics."""

    classes: tuple[str, ...]
    images: RowStore
    """uint8 RGB, `[n, H, W, 3]`. If `has_pixels` is False, float features `[n, D]`."""
    labeled: Split
    unlabeled: Split
    val: Split
    val_name: str
    """The name of `val` in the run record: `test`, `dev` or `validation`."""
    digest: str
    """A hash of the images, which prevents resuming a run on different data."""
    names: Sequence[str] | None = None
    """The file path of each row, if the images come from files."""
    groups: Sequence[str | None] | None = None
    """The group of each row, such as a patient, or None for a row without a group."""
    keys: Sequence[str] | None = None
    """A hexadecimal hash that identifies each row's pixels, if the dataset has computed it."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for excluding each unused file, by path."""
    notes: list[str] = field(default_factory=list)
    """Messages about what was inferred from the files, such as groups."""
    intensity_ranges: IntensityRanges = field(default_factory=dict)
    """The ranges that mapped high-depth files to uint8. A checkpoint stores them for prediction."""
    keep_aspect_ratio: bool = False
    """The images were padded to a square instead of stretched. A checkpoint stores this for prediction."""
    has_pixels: bool = True
    """False if the dataset holds precomputed features instead of images."""
    given_groups: Sequence[str | None] | None = None
    """The group of each row as its source names it, if `groups` may have been merged or renamed."""
    withheld: Split = field(default_factory=lambda: Split(np.empty(0, int), np.empty(0, int)))
    """Unlabeled images that seem to be of no class. They are not in `unlabeled`, so only the report reads them."""
    tiles: "TileStore | None" = None
    """The same object as `images`, if the rows are tiles of slides. Their `names` are then not file paths."""

    def __post_init__(self) -> None:
        if len(self.classes) < 2:
            raise SawtkError(
                f"The data has only the classes {list(self.classes)}, expected at least two. "
                "Label images of another class."
            )
        if empty_classes := [name for name, count in zip(self.classes, self.counts, strict=True) if not count]:
            raise SawtkError(
                f"No labeled image has the class {', '.join(map(repr, empty_classes[:10]))}. "
                "Label at least one image of each class."
            )

    @property
    def counts(self) -> list[int]:
        """The number of labeled images in each class."""
        return np.bincount(self.labeled.labels, minlength=len(self.classes)).tolist()


@dataclass
class BatchSize:
    """The number of images per step, summed over all processes."""

    labeled: Count = 64
    unlabeled: Count = 64


@dataclass
class Views:
    """The transform configs of each augmentation. Evaluation uses `plain`, which may only resize."""

    weak: list[dict] = field(default_factory=list)
    strong: list[dict] = field(default_factory=list)
    plain: list[dict] = field(default_factory=list)


@dataclass
class CachedViews:
    """The number of views per image that a frozen backbone embeds. The first weak view is the plain image."""

    labeled: Count = 3
    weak: Count = 1
    strong: Count = 1
    strong_share: Fraction = 1.0
    """The fraction of the images that have strong views. The remaining images use their plain view instead."""


class Dataset:
    """The options common to all datasets. A subclass adds its own options and reads its files in `load`.

    Args:
        batch_size: A `BatchSize`, as a dict.
        views: A `Views`, as a dict.
        pool_includes_labeled: Also use the labeled images as unlabeled ones.
        cached_views: A `CachedViews`, as a dict: train on cached features instead of images.
        cache_dir: The directory for decoded images and features. The default in a run is `<work_dir>/cache`.
    """

    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)

    def __init__(
        self,
        batch_size: BatchSize | None = None,
        views: Views | None = None,
        pool_includes_labeled: bool = False,
        cached_views: CachedViews | None = None,
        cache_dir: str = "cache",
    ) -> None:
        self.batch_size: BatchSize = to_dataclass(BatchSize, batch_size)
        self.views: Views = to_dataclass(Views, views)
        self.transforms = {name: Compose(configs) for name, configs in vars(self.views).items()}
        self.pool_includes_labeled = pool_includes_labeled
        self.cache_dir = cache_dir
        self.cached_views: CachedViews = to_dataclass(CachedViews, cached_views)
        for config in self.views.plain:
            if config["type"] != "Resize":
                raise SawtkError(
                    f"data.views.plain contains {config['type']}, expected only Resize, "
                    "because prediction and export apply no other transform. Remove it."
                )

    def load(self) -> Splits:
        raise NotImplementedError
