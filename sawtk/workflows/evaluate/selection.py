"""Selects the samples to score: those that are readable, distinct and not used to train any of the models."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sawtk.checkpoints.training_images import TrainingImages, compact_digests, hash_group_names
from sawtk.datasets.file_entries import FileEntry, separate_splits
from sawtk.errors import SawtkError
from sawtk.reporting.evaluation_text import describe_left_out
from sawtk.workflows.evaluate.inputs import LabeledSamples
from sawtk.workflows.evaluate.model import EvaluatedModel
from sawtk.workflows.evaluate.training_data import find_training_images

_REMEDY_BY_REASON = {
    "training_group": "If equal names mean different groups, rename them, or pass --group-by none for inferred ones.",
    "training_unlabeled": "To score the images that were seen only without labels, pass --include-unlabeled.",
}


class Exclusion(NamedTuple):
    reason: str
    """A key of `left_out` in `metrics.json`."""
    detail: str


@dataclass
class SampleSelection:
    """The entries to score, and the exclusion of each other path.

    Attributes:
        overlaps: Per model, the origin of its hashes, and the numbers of `entries` that it saw without labels or as
            validation images.
    """

    entries: list[FileEntry] = field(default_factory=list)
    exclusions: dict[str, Exclusion] = field(default_factory=dict)
    overlaps: list[dict[str, Any]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def count_exclusions(self) -> dict[str, int]:
        return dict(Counter(exclusion.reason for exclusion in self.exclusions.values()))


def select_samples(
    samples: LabeledSamples, models: Sequence[EvaluatedModel], include_unlabeled: bool, infers_groups: bool
) -> SampleSelection:
    """Return the selection, or raise `SawtkError` if it is empty. `infers_groups` is False for `group_by="none"`."""
    selection = SampleSelection()
    exclusions = selection.exclusions
    exclusions |= {path: Exclusion("skipped", reason) for path, reason in samples.skip_reasons.items()}
    exclusions |= dict.fromkeys(samples.unlabeled_paths, Exclusion("no_label", "It has no label."))
    paths = list(dict.fromkeys(entry.path for entry in samples.entries))
    training_sets = [find_training_images(model, selection.warnings) for model in models]
    digests_by_model = []
    for model, training in zip(models, training_sets, strict=True):
        image_size = training.image_size if training else model.predictor.image_size
        digests = {}
        for path, result in zip(paths, model.hash_inputs([samples.inputs[p] for p in paths], image_size), strict=True):
            if isinstance(result, SawtkError):
                exclusions[path] = Exclusion("unreadable", str(result))
            else:
                digests[path] = result
        digests_by_model.append(digests)

    entries = [entry for entry in samples.entries if entry.path not in exclusions]
    group_names = [_list_group_names(entry, samples, infers_groups) for entry in entries]
    for model, training, digests in zip(models, training_sets, digests_by_model, strict=True):
        if training:
            hashes = compact_digests(digests[entry.path] for entry in entries)
            for exclusion, mask in _match_training(model.name, training, hashes, group_names, include_unlabeled):
                for index in np.flatnonzero(mask):
                    exclusions.setdefault(entries[index].path, exclusion)

    duplicate_reasons: dict[str, str] = {}
    entries = [
        entry._replace(digest=digests_by_model[0][entry.path]) for entry in entries if entry.path not in exclusions
    ]
    noun = "image" if models[0].predictor.num_features is None else "row"
    selection.entries, _, _ = separate_splits(entries, [], [], duplicate_reasons, noun)
    exclusions |= {path: Exclusion("duplicate", reason) for path, reason in duplicate_reasons.items()}
    if not selection.entries:
        raise create_empty_selection_error(selection, noun)
    for model, training, digests in zip(models, training_sets, digests_by_model, strict=True):
        hashes = compact_digests(digests[entry.path] for entry in selection.entries)
        selection.overlaps.append(summarize_overlap(training, hashes, "hashes" if model.stored_hashes else "files"))
    return selection


def create_empty_selection_error(selection: SampleSelection, noun: str) -> SawtkError:
    """Return the error for a selection in which no sample can be scored. `noun` describes such a sample."""
    counts = selection.count_exclusions()
    remedies = [remedy for reason, remedy in _REMEDY_BY_REASON.items() if reason in counts]
    remedies += [item.detail for item in selection.exclusions.values() if item.reason == "unreadable"][:1]
    return SawtkError(
        f"No {noun} is left to evaluate on. {describe_left_out(counts)} "
        + " ".join(["Pass labeled data that training did not use.", *remedies])
    )


def _list_group_names(entry: FileEntry, samples: LabeledSamples, infers_groups: bool) -> set[str]:
    """Return the names that may be the entry's group in the training data.

    A constant column, or one subdirectory per class, gives no groups here, but can name a group of the training data.
    """
    names = {name for name in (entry.group, infers_groups and samples.listed_groups.get(entry.path)) if name}
    if names or not infers_groups:
        return names
    directories = entry.path.split(os.sep)[-2::-1]  # noqa: PTH206
    return set(directories[: directories.index(entry.label)]) if entry.label in directories else set()


def _match_training(
    model_name: str, training: TrainingImages, hashes: np.ndarray, group_names: list[set[str]], include_unlabeled: bool
) -> list[tuple[Exclusion, np.ndarray]]:
    """Return each exclusion with the mask `[N]` of the samples that it applies to, in order of precedence."""
    names = np.array(list(set().union(*group_names)), object)
    shared_names = set(names[np.isin(hash_group_names(names), training.groups)])
    has_shared_name = np.array([bool(entry_names & shared_names) for entry_names in group_names], bool)
    matches = [
        ("training", "It is a labeled training image", training.labeled),
        # A copy of an image has the group of the original.
        ("training_group", "It shares a group with a labeled training image", hashes[has_shared_name]),
    ]
    if not include_unlabeled:
        matches.append(("training_unlabeled", "It is an unlabeled training image", training.unlabeled))
    return [
        (Exclusion(reason, f"{description} of {model_name}."), np.isin(hashes, matched_hashes))
        for reason, description, matched_hashes in matches
    ]


def summarize_overlap(training: TrainingImages | None, hashes: np.ndarray, checked_with: str) -> dict[str, Any]:
    if training is None:
        return {"checked_with": None, "unlabeled": None, "val": None}
    return {
        "checked_with": checked_with,
        "unlabeled": int(np.isin(hashes, training.unlabeled).sum()),
        "val": int(np.isin(hashes, training.val).sum()),
    }
