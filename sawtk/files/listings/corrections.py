"""Applies label corrections: rows whose label differs from their previous_label.

The corrections of an image are the edges of a graph of labels. A label is replaced by the end of its chain, so the
order of the sources matters only if the chain ends in a cycle.
"""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from sawtk.errors import SawtkError
from sawtk.files.listings.listing import Listing

# The index of a listing, and the index of an entry in it.
_Position = tuple[int, int]


class Correction(NamedTuple):
    """The replacement of `previous_label` by `label`, where None means unlabeled. Corrections sort by `position`."""

    position: _Position
    source: str
    path: str
    previous_label: str | None
    label: str | None


class LabelRow(NamedTuple):
    label: str | None
    previous_label: str | None


def extract_corrections(
    listings: Sequence[Listing], notes: list[str]
) -> tuple[dict[str, tuple[Correction, ...]], list[list[str | None]]]:
    """Return the corrections by path and each listing's corrected labels, and add a count to `notes`.

    The redundant entries (see `correct_rows`) are removed from `listings`, so that they affect neither the split nor
    the group of their image. The other entries keep their labels.
    """
    positions_by_path: dict[str, list[_Position]] = {
        listing.paths[index]: [] for listing in listings for index in listing.previous_labels
    }
    if not positions_by_path:
        return {}, [listing.labels for listing in listings]
    for listing_index, listing in enumerate(listings):
        for index, path in enumerate(listing.paths):
            if path in positions_by_path:
                positions_by_path[path].append((listing_index, index))

    corrections_by_path = {}
    corrected_labels = [list(listing.labels) for listing in listings]
    retained_masks = [[True] * len(listing) for listing in listings]
    corrected_count = 0
    for path, positions in positions_by_path.items():
        rows = [
            LabelRow(listings[listing_index].labels[index], listings[listing_index].previous_labels.get(index))
            for listing_index, index in positions
        ]
        corrections = _find_corrections(path, rows, positions, listings)
        results = correct_rows(rows, corrections)
        for (listing_index, index), (label, is_redundant) in zip(positions, results, strict=True):
            corrected_labels[listing_index][index] = label
            retained_masks[listing_index][index] = not is_redundant
        if corrections:
            corrections_by_path[path] = corrections
            corrected_count += any(
                (row.previous_label or row.label) != label
                for row, (label, is_redundant) in zip(rows, results, strict=True)
                if not is_redundant
            )
    if corrected_count:
        notes.append(f"Rows with a previous_label corrected {corrected_count} label(s).")
    for listing, is_retained in zip(listings, retained_masks, strict=True):
        _retain_entries(listing, is_retained)
    return corrections_by_path, list(map(list, map(itertools.compress, corrected_labels, retained_masks)))


def correct_rows(rows: Sequence[LabelRow], corrections: Sequence[Correction]) -> list[tuple[str | None, bool]]:
    """Return the corrected label of each row of one image, and whether the row is redundant.

    A row with a previous_label is redundant if a row without one labels the image, unless it is an edit that
    contradicts that label. It then remains, and is reported like any second label.
    """
    labels = [row.label and _follow_corrections(row.label, corrections) for row in rows]
    for correction in corrections:  # This rejects contradictory corrections of a label that no row has.
        _follow_corrections(correction.previous_label, corrections)
    base_labels = {label for row, label in zip(rows, labels, strict=True) if row.label and not row.previous_label}
    return [
        (
            label,
            bool(base_labels and row.previous_label)
            and (row.label == row.previous_label or label is None or label in base_labels),
        )
        for row, label in zip(rows, labels, strict=True)
    ]


def _find_corrections(
    path: str, rows: Sequence[LabelRow], positions: Sequence[_Position], listings: Sequence[Listing]
) -> tuple[Correction, ...]:
    """Return the corrections among the `rows` of `path`, which are in the order of the sources.

    An image whose label was removed can be suggested again. Its label in a later review list corrects the removal.
    """
    corrections: list[Correction] = []
    has_label = False
    for row, position in zip(rows, positions, strict=True):
        listing = listings[position[0]]
        follows_removal = has_label and bool(corrections) and corrections[-1].label is None
        is_edit = row.label != row.previous_label
        if is_edit and (row.previous_label or (follows_removal and listing.source_type == "review")):
            corrections.append(Correction(position, listing.source, path, row.previous_label, row.label))
        has_label |= bool(row.label and not row.previous_label)
    return tuple(corrections)


def _follow_corrections(label: str | None, corrections: Sequence[Correction]) -> str | None:
    """Return the label at the end of the chain from `label`. In a final cycle, it is that of the last correction."""
    if not corrections:
        return label
    reachable_labels = _find_reachable_labels(label, corrections)
    chain = [correction for correction in corrections if correction.previous_label in reachable_labels]
    # The end of a chain is a set of labels that no correction leaves: a single label, or a cycle.
    closures = {_find_reachable_labels(correction.label, chain) for correction in chain}
    final_corrections = [
        next(correction for correction in reversed(chain) if correction.label in closure)
        if len(closure) == 1
        else next(correction for correction in reversed(chain) if correction.previous_label in closure)
        for closure in closures
        if not any(other < closure for other in closures)
    ]
    if len(final_corrections) > 1:
        first, second = sorted(final_corrections)[:2]
        raise SawtkError(
            f"The label {label!r} of {first.path} is corrected to {first.label or ''!r} in {first.source} and to "
            f"{second.label or ''!r} in {second.source}. Remove one of the rows, or write the wrong one of these "
            "labels in the previous_label of the other row."
        )
    return final_corrections[0].label if final_corrections else label


def _find_reachable_labels(label: str | None, corrections: Sequence[Correction]) -> frozenset[str | None]:
    labels = {label}
    while new_labels := {edge.label for edge in corrections if edge.previous_label in labels} - labels:
        labels |= new_labels
    return frozenset(labels)


def _retain_entries(listing: Listing, is_retained: Sequence[bool]) -> None:
    indices = list(itertools.compress(range(len(listing)), is_retained))
    listing.paths = [listing.paths[index] for index in indices]
    listing.labels = [listing.labels[index] for index in indices]
    listing.groups = [listing.groups[index] for index in indices]
    listing.previous_labels = {
        new_index: listing.previous_labels[index]
        for new_index, index in enumerate(indices)
        if index in listing.previous_labels
    }
