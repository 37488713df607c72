"""A dataset of image files from class directories and list files, decoded once into a cache on disk."""

import contextlib
import dataclasses
import itertools
import statistics
from collections.abc import Callable
from typing import Any, Literal

from tqdm import tqdm

from sawtk.datasets.dataset import Dataset, Splits
from sawtk.datasets.file_entries import (
    FileEntry,
    FileSources,
    build_splits,
    correct_copies,
    list_files,
    separate_splits,
)
from sawtk.datasets.folds import sample_pool
from sawtk.errors import SawtkError
from sawtk.files.images.decode import open_image
from sawtk.files.images.decoded_cache import FileAccess, LoadedImages, load_cached_images
from sawtk.files.images.intensity import check_intensity_ranges
from sawtk.files.outputs import protect_output
from sawtk.options import Count, ImageSize, to_dataclass
from sawtk.registry import DATASETS

MAX_REPORTED_FILES = 20


def _sample_image_sizes(paths: list[str]) -> list[tuple[int, int]]:
    """Return the width and height of up to 50 evenly spaced `paths`, from their headers."""
    sizes = []
    for path in paths[:: len(paths) // 50 + 1]:
        with contextlib.suppress(SawtkError), open_image(path) as image:  # Decoding reports unreadable files.
            sizes.append(image.size)
    return sizes


def sample_aspect_ratios(paths: list[str]) -> list[float]:
    """Return the longer side over the shorter side for up to 50 of `paths`. Unreadable files are omitted."""
    return [max(size) / min(size) for size in _sample_image_sizes(paths) if min(size)]


def get_default_image_size(paths: list[str]) -> int:
    """Return 224, or 140 if the median image is at most 96 px, where it loses no detail and costs less than half."""
    longer_sides = [max(size) for size in _sample_image_sizes(paths)]
    return 140 if longer_sides and statistics.median(longer_sides) <= 96 else 224


@DATASETS.register_module()
class ImageFiles(Dataset):
    """Image files, whose classes are their sorted labels. Images with identical pixels are deduplicated.

    Args:
        files: A `FileSources`, as a dict.
        image_size: The side of the square to which each image is resized, without cropping. None derives it from
            the labeled images.
        intensity_ranges: The black and white values of high-depth images, as `dict(integer=[low, high], float=...)`.
            `measure` estimates them from the training images. `fixed` decodes as release 0.1.0 did.
        keep_aspect_ratio: Scale the longer side to `image_size` and pad the shorter one, instead of stretching it.
        max_pool_size: Use a random sample of this many unlabeled images, if there are more.
        round_size: Rounds a derived `image_size` to a size that the backbone accepts.
    """

    def __init__(
        self,
        files: FileSources,
        image_size: ImageSize | None = 224,
        intensity_ranges: dict | Literal["measure", "fixed"] = "measure",
        keep_aspect_ratio: bool = False,
        max_pool_size: Count | None = None,
        *,
        round_size: Callable[[int], int] = int,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.files: FileSources = to_dataclass(FileSources, files)
        self.image_size = image_size
        self.max_pool_size = max_pool_size
        self.round_size = round_size
        self.keep_aspect_ratio = keep_aspect_ratio
        self.intensity_ranges = intensity_ranges
        if isinstance(intensity_ranges, dict):
            check_intensity_ranges(intensity_ranges)

    def load(self) -> Splits:
        excluded_files: dict[str, str] = {}
        notes: list[str] = []
        entries_by_split = list_files(self.files, excluded_files, notes)
        for split_name, path in self.files.list_sources():
            if split_name != "unlabeled":
                protect_output(path)
        images = self._decode_images(**entries_by_split)
        _check_images_readable(entries_by_split["labeled"] + entries_by_split["val"], images.errors_by_path)
        excluded_files = images.errors_by_path | excluded_files
        labeled, unlabeled, val = correct_copies(*_attach_images(list(entries_by_split.values()), images))
        given_groups = {entry.path: entry.group for entry in labeled + unlabeled + val if entry.group}
        labeled, unlabeled, val = separate_splits(labeled, unlabeled, val, excluded_files)
        if self.files.val and not val:
            raise SawtkError(
                f"Every validation image in {self.files.val} duplicates a labeled image or shares a group with one. "
                "Use different images or, if the inferred groups are wrong, pass --group-by none."
            )
        splits = build_splits(
            labeled,
            unlabeled,
            val,
            lambda rows: dataclasses.replace(images.rows, positions=images.rows.positions[rows]),
        )
        return dataclasses.replace(
            splits,
            unlabeled=sample_pool(splits, self.max_pool_size) if self.max_pool_size else splits.unlabeled,
            given_groups=[given_groups.get(entry.path, entry.group) for entry in labeled + unlabeled + val],
            left_out=excluded_files,
            notes=notes,
            intensity_ranges=images.intensity_ranges,
            keep_aspect_ratio=self.keep_aspect_ratio,
        )

    def _decode_images(
        self, labeled: list[FileEntry], unlabeled: list[FileEntry], val: list[FileEntry]
    ) -> LoadedImages:
        """Return the images of the three splits in that order, decoding the files that are not in the cache."""
        image_size = self.image_size or self.round_size(get_default_image_size([entry.path for entry in labeled]))
        paths = [entry.path for entry in labeled + unlabeled + val]
        training_labels = [entry.label for entry in labeled + unlabeled]
        with tqdm(total=len(paths), desc="reading images", unit="image", leave=False, disable=None) as progress_bar:
            return load_cached_images(
                paths,
                image_size,
                self.cache_dir,
                lambda *_: progress_bar.update(),
                self.intensity_ranges,
                training_labels,
                self.keep_aspect_ratio,
                self.create_file_access(image_size),
            )

    def create_file_access(self, image_size: int) -> FileAccess | None:
        """Return None for the default decoder."""
        return None


def _check_images_readable(labeled_entries: list[FileEntry], errors_by_path: dict[str, str]) -> None:
    if errors := [errors_by_path[entry.path] for entry in labeled_entries if entry.path in errors_by_path]:
        messages = errors[:MAX_REPORTED_FILES]
        if len(errors) > MAX_REPORTED_FILES:
            messages.append(f"{len(errors) - MAX_REPORTED_FILES} more are unreadable.")
        raise SawtkError(f"{len(errors)} labeled image(s) must be repaired or removed. {' '.join(messages)}")


def _attach_images(splits: list[list[FileEntry]], images: LoadedImages) -> list[list[FileEntry]]:
    """Return the readable entries of each split, with `row` and `digest` set from `images`."""
    paths = [entry.path for entry in itertools.chain(*splits)]
    rows_by_path = {paths[index]: row for row, index in enumerate(images.indices)}
    return [
        [
            entry._replace(row=row, digest=images.digests[row])
            for entry in entries
            if (row := rows_by_path.get(entry.path)) is not None
        ]
        for entries in splits
    ]
