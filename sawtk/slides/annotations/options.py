"""The options that control how annotations are read, and how they label tiles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from sawtk.errors import SawtkError, make_unknown_name_error

ANNOTATION_ORIGINS = ("auto", "bounds", "image")


@dataclass(kw_only=True)
class AnnotationOptions:
    """Options that apply to the annotations of every slide.

    Args:
        annotation_origin: The point that coordinates start from: "bounds" is the corner of the scanned region, and
            "image" is that of the whole image. "auto" is "bounds" for GeoJSON, as in QuPath, and "image" for XML.
            For a mask it is the one that has the mask's aspect ratio.
        min_label_fraction: The fraction of a tile that one class must cover to label it.
        mask_classes: The class of each value of a mask, as a mapping or as strings such as "1=tumor". A key of a
            color mask is "#rrggbb".
        mask_unlabeled_value: The value of a mask's unannotated pixels, unless `mask_classes` gives it a class.
    """

    annotation_origin: str = "auto"
    min_label_fraction: float = 0.75
    mask_classes: Mapping[Any, str] | Sequence[str] | None = None
    mask_unlabeled_value: int | str = 0

    def __post_init__(self) -> None:
        if self.annotation_origin not in ANNOTATION_ORIGINS:
            raise make_unknown_name_error("annotation_origin", self.annotation_origin, ANNOTATION_ORIGINS)
        if not isinstance(self.min_label_fraction, Real) or not 0 < self.min_label_fraction <= 1:
            raise SawtkError(f"min_label_fraction is {self.min_label_fraction!r}, but must be above 0 and at most 1.")
        self.get_mask_table()

    def get_mask_table(self) -> dict[int, str | None]:
        """Return the class of each mask value, with None for the unlabeled value. A color is the integer 0xrrggbb."""
        entries = [self.mask_classes] if isinstance(self.mask_classes, str) else self.mask_classes or ()
        pairs = entries.items() if isinstance(entries, Mapping) else [str(item).partition("=")[::2] for item in entries]
        table: dict[int, str | None] = {}
        for key, name in pairs:
            value = _parse_mask_value(key, "mask_classes")
            if name is None or not str(name).strip() or table.setdefault(value, str(name)) != str(name):
                raise SawtkError(f"mask_classes must give the value {key} one class, as in 1=tumor 2=stroma.")
        return {_parse_mask_value(self.mask_unlabeled_value, "mask_unlabeled_value"): None, **table}


def _parse_mask_value(value: object, option: str) -> int:
    text = str(value).strip()
    if re.fullmatch(r"#[0-9a-fA-F]{6}", text):
        return int(text[1:], 16)
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    example = "1=tumor or '#ff0000=tumor'" if option == "mask_classes" else "255 or '#ffffff'"
    raise SawtkError(f"{option} has the value {value!r}, but needs an integer or a color, as in {example}.")
