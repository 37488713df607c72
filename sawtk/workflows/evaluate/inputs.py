"""Reads the labeled images or features to evaluate on, in any form that `fit` reads."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sawtk.datasets.feature_files import build_row_listing
from sawtk.datasets.file_entries import FileEntry, resolve_entries
from sawtk.errors import SawtkError
from sawtk.files.features import FeatureTable, check_width, convert_features, format_row_name, read_features
from sawtk.files.listings.listing import Listing, check_columns_exist, read_labeled_listing
from sawtk.files.listings.read_options import ReadOptions
from sawtk.inference.predictor import collect_images
from sawtk.workflows.fit.input_images import save_input_image
from sawtk.workflows.fit.inputs import convert_columns, has_features, resolve_paths, unpack_argument

_ARGUMENT_NAME = "labeled"


@dataclass
class LabeledSamples:
    """The samples of all sources. Each dict is keyed by an entry's `path`, which is `images[3]` for one in memory.

    Attributes:
        inputs: The image file, or the row of features, of each sample.
        listed_groups: The group in each sample's list, also if its column was not used because it is constant.
        unlabeled_paths: The samples without a label.
        skip_reasons: The reason for each other file or directory of a source that has no entry.
        notes: Messages about what was inferred.
    """

    entries: list[FileEntry] = field(default_factory=list)
    inputs: dict[str, Any] = field(default_factory=dict)
    listed_groups: dict[str, str] = field(default_factory=dict)
    unlabeled_paths: list[str] = field(default_factory=list)
    skip_reasons: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_samples(
    labeled: Any, options: ReadOptions, classes: Sequence[str], num_features: int | None, temporary_directory: Path
) -> LabeledSamples:
    """Read the labels and groups of `labeled`, and check the labels together with the models' `classes`.

    Args:
        num_features: The width that the models take, or None if they take images.
        temporary_directory: Receives the in-memory images, so that they are decoded as `fit` decodes them.
    """
    samples = LabeledSamples()
    if num_features is None:
        listings = _read_image_listings(labeled, options, samples.inputs, temporary_directory)
    else:
        listings = _read_feature_listings(labeled, num_features, samples.inputs)
    check_columns_exist(listings, options)
    for listing in listings:
        samples.listed_groups |= {
            path: group for path, group in zip(listing.paths, listing.groups, strict=True) if group
        }
    model_listing = Listing("the model", "", "list", label_locations=dict.fromkeys(classes, "a class of the model"))
    entries_by_split = resolve_entries(
        [("labeled", listing) for listing in (model_listing, *listings)],
        [*options.extra_classes, *classes],
        options.group_by if num_features is None else "none",
        samples.skip_reasons,
        samples.notes,
        "image" if num_features is None else "row",
    )
    samples.entries = entries_by_split["labeled"]
    if not samples.entries:
        raise SawtkError("No sample has a label. Fill in the labels, or use sawtk predict for unlabeled samples.")
    labeled_paths = {entry.path for entry in samples.entries}
    samples.unlabeled_paths = [entry.path for entry in entries_by_split["unlabeled"] if entry.path not in labeled_paths]
    return samples


def _read_image_listings(
    labeled: Any, options: ReadOptions, inputs: dict[str, Any], temporary_directory: Path
) -> list[Listing]:
    if has_features(labeled):
        raise SawtkError("The labeled data holds features, but the model takes images. Pass images and their labels.")
    if (sources := resolve_paths(labeled)) is not None:
        real_paths = set(map(os.path.realpath, sources))
        listings = [read_labeled_listing(source, options, real_paths) for source in sources]
        inputs |= {path: path for listing in listings for path in listing.paths}
        return listings
    images, columns = unpack_argument(labeled, _ARGUMENT_NAME)
    images = collect_images(images)
    listing = build_row_listing("images", _build_table(np.empty((len(images), 0)), columns))
    for index, image in enumerate(images):
        if isinstance(image, str):
            listing.paths[index] = image
        inputs[listing.paths[index]] = save_input_image(image, temporary_directory)
    return [listing]


def _read_feature_listings(labeled: Any, num_features: int, inputs: dict[str, Any]) -> list[Listing]:
    if (sources := resolve_paths(labeled)) is not None:
        tables = {source: read_features(source, ("labels", "groups")) for source in sources}
    else:
        features, columns = unpack_argument(labeled, _ARGUMENT_NAME)
        tables = {"features": _build_table(convert_features(features, "features"), columns)}
    listings = []
    for source, table in tables.items():
        if "labels" not in table.columns:
            raise SawtkError(
                f"{source} has no array named 'labels'. Write it with numpy.savez(path, features=..., labels=...)."
            )
        check_width(format_row_name(source, 0), table.features.shape[1], "the model's training data", num_features)
        listings.append(build_row_listing(source, table))
        inputs |= zip(listings[-1].paths, table.features[:], strict=True)
    return listings


def _build_table(rows: np.ndarray, columns: list[Any]) -> FeatureTable:
    """Return `rows` with the in-memory labels and groups in `columns`."""
    named_columns = zip(("labels", "groups"), convert_columns(columns, _ARGUMENT_NAME, len(rows)), strict=False)
    return FeatureTable(rows, {role: [name or "" for name in names] for role, names in named_columns})
