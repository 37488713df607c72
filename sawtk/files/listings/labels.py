"""Validates labels, and distinguishes class names from missing-value markers."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sawtk.errors import SawtkError
from sawtk.files.table import normalize_column_name

# The markers of R, pandas, databases and spreadsheets. Case-sensitive, since "Na" and "none" are plausible classes.
_MISSING_VALUE = re.compile(
    r"NA|N/A|n/a|N\.A\.?|n\.a\.?|nan|NaN|NAN|NaT|<NA>|NULL|null|\\N|\?+"
    r"|#N/?[ADBV]|#(?:VALUE|REF|NAME|NUM|NULL|DIV/0)[!?]"
)
_NEGATIVE_SENTINEL = re.compile(r"-(1|99|100|999|9999)(\.0+)?")
_GENERIC_SUFFIX = "(?:images?|imgs?|photos|pictures|files|samples|data|dataset|set|pool|yet)?"
_UNLABELED_KEY = re.compile(f"unlabell?ed{_GENERIC_SUFFIX}")
# Usually placeholders. They raise an error and are not dropped, because "no_label" can also name a product defect.
_PLACEHOLDER_KEY = re.compile(
    f"(?:(?:no|to|needs?|without)labels?|(?:not|notyet|non|tobe)labell?ed|unannotated|unsorted){_GENERIC_SUFFIX}"
    "|todo|tbd|unsure|notsure"
)
# A new class must match neither pattern: declaring it would also apply to the missing values of every other source.
RESERVED_NAME = re.compile(rf"{_MISSING_VALUE.pattern}|{_NEGATIVE_SENTINEL.pattern}")
RESERVED_KEY = re.compile(f"{_UNLABELED_KEY.pattern}|{_PLACEHOLDER_KEY.pattern}")


class LabelOccurrence(NamedTuple):
    """One occurrence of a label. `source_type` is "directory", "list" or "review" (a list that sawtk wrote)."""

    label: str
    source_type: str
    location: str


def normalize_name(name: str) -> str | None:
    """Apply Unicode NFC (macOS decomposes file names) and strip whitespace. Return None for an empty name."""
    return unicodedata.normalize("NFC", name).strip() or None


def is_missing_group(group: str) -> bool:
    return bool(_MISSING_VALUE.fullmatch(group) or _NEGATIVE_SENTINEL.fullmatch(group))


def normalize_group(group: str) -> str | None:
    """Apply `normalize_name`, and return None for a missing-value marker too."""
    return None if is_missing_group(group.strip()) else normalize_name(group)


def check_labels(occurrences: Collection[LabelOccurrence], declared_classes: Collection[str]) -> set[str]:
    """Check the labels of all sources together, and return those that mark a missing value.

    A label in `declared_classes` is always a class.
    """
    locations = {occurrence.label: occurrence.location for occurrence in reversed(list(occurrences))}
    directory_names = {occurrence.label for occurrence in occurrences if occurrence.source_type == "directory"}
    missing_markers = {
        label
        for label in locations.keys() - declared_classes
        if _UNLABELED_KEY.fullmatch(normalize_column_name(label))
        or (_MISSING_VALUE.fullmatch(label) and label not in directory_names)
    }
    locations = {label: location for label, location in reversed(locations.items()) if label not in missing_markers}
    missing_markers |= _find_sentinels(locations, {*declared_classes, *directory_names})
    _check_spellings({label: location for label, location in locations.items() if label not in missing_markers})
    known_classes = {
        occurrence.label for occurrence in occurrences if occurrence.source_type != "review"
    } - missing_markers
    for label, source_type, location in occurrences:
        if label in missing_markers or label in declared_classes:
            continue
        if source_type == "review" and known_classes and label not in known_classes:
            raise SawtkError(
                f"{location}: the label {label!r} is not one of the classes {sorted(known_classes)[:20]}. Correct or "
                "clear it. To add it as a class, write yes in the row's new_class column, or use --extra-classes."
            )
        if _PLACEHOLDER_KEY.fullmatch(normalize_column_name(label)) or (
            label not in directory_names and _is_ambiguous_label(label, locations)
        ):
            remedy = "Pass the directory as --unlabeled" if source_type == "directory" else "Correct or clear it"
            raise SawtkError(
                f"{location}: the label {label!r} looks like a note on an unlabeled image, not a class. "
                f"{remedy} or, if it is a class, name it in --extra-classes."
            )
    return missing_markers


def _get_spelling_key(label: str) -> str:
    """`getSpellingKey` in reporting/label_page_classes.js must equate the same labels."""
    printable_text = "".join(filter(str.isprintable, unicodedata.normalize("NFKC", label).casefold()))
    return re.sub(r"^\+?0*(\d+)(\.0+)?$", r"\1", " ".join(printable_text.split()).rstrip("."))


def _check_spellings(locations: Mapping[str, str]) -> None:
    """Reject "Cat" beside "cat", and "01" or "1.0" beside "1", which spreadsheets produce."""
    spellings: dict[str, str] = {}
    for label, location in locations.items():
        if (first_spelling := spellings.setdefault(_get_spelling_key(label), label)) != label:
            raise SawtkError(
                f"The labels {first_spelling!r} ({locations[first_spelling]}) and {label!r} ({location}) "
                "differ only in spelling. Use one spelling if they are one class, or rename one."
            )


def _find_sentinels(locations: Mapping[str, str], classes: Collection[str]) -> set[str]:
    """Return the spellings of a sentinel such as -1, unless the labels are signed: ±1, or several negative numbers."""
    numbers = {label: float(label) for label in locations if re.fullmatch(r"[+-]?\d+(\.\d+)?", label)}
    sentinels = {label for label in numbers if _NEGATIVE_SENTINEL.fullmatch(label) and label not in classes}
    if not sentinels or len({number for number in numbers.values() if number < 0}) > 1:
        return set()
    sentinel = min(sentinels)
    remaining_values = {numbers.get(label) for label in locations.keys() - sentinels}
    if remaining_values == {0, -numbers[sentinel]}:
        raise SawtkError(
            f"{locations[sentinel]}: among the labels {sorted(locations)}, {sentinel} could be a class or mark an "
            f"unlabeled image. Replace it with an empty cell or None, or pass --extra-classes={sentinel}."
        )
    return set() if remaining_values == {-numbers[sentinel]} else sentinels


def _is_ambiguous_label(label: str, classes: Collection[str]) -> bool:
    """Return whether `label` is a question ("cat?") or joins other classes ("cat;dog", but not "1/2")."""
    alternatives = re.split(r"\s*(?:[;|]|(?<!\d)[,/])\s*|\s+or\s+", label)
    return label.endswith("?") or (len(alternatives) > 1 and all(part in classes for part in alternatives))
