"""The recall and precision that a user asks for, and what the held-out images support."""

import numbers
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

from sawtk.errors import SawtkError, make_unknown_name_error


class Target(NamedTuple):
    """A minimum `value` of `metric`. A `class_index` of None means all given labels together."""

    metric: Literal["recall", "precision"]
    class_index: int | None
    value: float

    def format_name(self, classes: Sequence[str]) -> str:
        subject = "all given labels" if self.class_index is None else repr(classes[self.class_index])
        return f"{self.metric} of {subject}"


class TargetResult(NamedTuple):
    """What the held-out images show about `target` at the chosen thresholds.

    Attributes:
        measured_value: The metric on the held-out images.
        supported_value: The highest target that can be promised, if that is below `target.value`; else that value.
        image_count: The held-out images of the class for a recall, and all of them for a precision.
        required_count: For a target that is not promised, the `image_count` that would suffice at `measured_value`.
            It is None if no practical number would.
    """

    target: Target
    measured_value: float
    supported_value: float
    image_count: int
    required_count: int | None = None

    @property
    def is_promised(self) -> bool:
        return self.supported_value >= self.target.value


def build_targets(min_recall: Any, min_precision: Any) -> dict[str, Any]:
    """Return the plain data that `parse_targets` reads, from the arguments of `sawtk.calibrate`."""
    if not isinstance(min_recall, Mapping | None):
        raise SawtkError(f"min_recall is {min_recall!r}, expected a value per class. Pass {{'defect': 0.95}}.")
    precisions = dict(min_precision) if isinstance(min_precision, Mapping) else {None: min_precision}
    overall_precision = precisions.pop(None, None)
    targets: dict[str, Any] = {
        key: {str(name): _check_fraction(value, f"{option} of {name!r}") for name, value in values.items()}
        for key, option, values in [
            ("recall", "min_recall", min_recall),
            ("class_precision", "min_precision", precisions),
        ]
        if values
    }
    if overall_precision is not None:
        targets["precision"] = _check_fraction(overall_precision, "min_precision")
    return targets


def parse_targets(targets: Mapping[str, Any], classes: Sequence[str]) -> list[Target]:
    """Read `{"recall": {class: value}, "class_precision": {class: value}, "precision": value}`, in that order.

    Each key is optional.
    """
    parsed_targets = [
        Target("recall" if key == "recall" else "precision", _get_class_index(name, classes), value)
        for key in ("recall", "class_precision")
        for name, value in targets.get(key, {}).items()
    ]
    return parsed_targets + ([Target("precision", None, targets["precision"])] if "precision" in targets else [])


def _get_class_index(name: str, classes: Sequence[str]) -> int:
    for spelling in (name, unicodedata.normalize("NFC", name)):
        if spelling in classes:
            return classes.index(spelling)
    raise make_unknown_name_error("class", name, classes)


def _check_fraction(value: Any, name: str) -> float:
    if not isinstance(value, numbers.Real) or isinstance(value, bool):
        raise SawtkError(f"{name} is {value!r}, expected a number. Pass a fraction such as 0.95.")
    fraction = float(value)
    if fraction == 1:
        raise SawtkError(f"{name} is 100%, which no number of images can promise. Pass a lower value, such as 0.99.")
    if not 0 < fraction < 1:
        remedy = f"For {fraction:g}%, write {fraction / 100:g}." if 1 < fraction < 100 else "Pass one such as 0.95."
        raise SawtkError(f"{name} is {fraction:g}, expected a fraction between 0 and 1. {remedy}")
    return fraction
