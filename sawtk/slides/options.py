"""The options that define a slide's tiles, and their form in a checkpoint."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from sawtk.errors import SawtkError
from sawtk.options import Count, Fraction, Positive, Range, check_options, check_value

DEFAULT_TARGET_MPP = 0.5
_INPUT_FIELDS = ("source_mpp", "tissue_masks")
_FiniteNumber = Annotated[float, Range(-1e38, 1e38, "a finite number")]


@dataclass(frozen=True)
class TileOptions:
    """`source_mpp` and `tissue_masks` describe the input files. The other fields are saved with the model."""

    tile_size: Annotated[int, Range(8, 4096, "an integer from 8 to 4096")] = 224
    """The side of a tile, in pixels at `target_mpp`."""
    target_mpp: Positive | Literal["auto"] | None = "auto"
    """None means the image's own pixels. `auto` is 0.5 for slides and None for other images; see `resolve_options`."""
    bands: Sequence[int] | None = None
    """One band for gray, or three for red, green and blue. The first band is 1."""
    value_range: Sequence[float] | None = None
    """The sample values that become black and white."""
    tissue: Literal["auto", "on", "off"] = "auto"
    """`auto` detects tissue in scanned color slides, and keeps all of any other image."""
    min_tissue_fraction: Fraction = 0.25
    source_mpp: float | Mapping[str, float] | None = None
    """Overrides the metadata: one value, or values by file stem, in which the key `*` matches all other slides."""
    tissue_masks: str | None = None
    """One mask for all slides, or a directory with a mask for each slide. Nonzero pixels are tissue."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if field.name not in _INPUT_FIELDS:
                check_value(field.name, field.type, getattr(self, field.name))
        self._normalize_sequence("bands", Count, (1, 3), "one band number or three, such as --bands 3 2 1")
        self._normalize_sequence("value_range", _FiniteNumber, (2,), "two numbers, such as --value-range 0 4095")
        if self.value_range and self.value_range[0] >= self.value_range[1]:
            raise SawtkError(f"value_range is {self.value_range}. Pass --value-range BLACK WHITE with BLACK < WHITE.")
        for mpp in self.source_mpp.values() if isinstance(self.source_mpp, Mapping) else [self.source_mpp]:
            check_value("source_mpp", Positive | None, mpp)

    def _normalize_sequence(self, name: str, item_type: Any, lengths: tuple[int, ...], expected: str) -> None:
        if (values := getattr(self, name)) is None:
            return
        if not isinstance(values, list | tuple) or len(values) not in lengths:
            raise SawtkError(f"{name} is {values!r}. Pass {expected}.")
        for value in values:
            check_value(name, item_type, value)
        object.__setattr__(self, name, tuple(values))

    def get_source_mpp(self, path: Path) -> float | None:
        """Return the user's resolution for the slide at `path`, if there is one."""
        if not isinstance(self.source_mpp, Mapping):
            return self.source_mpp
        keys = (*list_slide_names(path), "*")
        return next((self.source_mpp[key] for key in keys if key in self.source_mpp), None)

    def to_checkpoint(self) -> dict[str, Any]:
        """Return `preprocessing["tiles"]`: plain data, without the fields that describe input files."""
        if self.target_mpp == "auto":
            raise ValueError("target_mpp is 'auto'. Call resolve_options before to_checkpoint.")
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in vars(self).items()
            if name not in _INPUT_FIELDS
        }

    @classmethod
    def from_checkpoint(cls, stored_options: Mapping[str, Any], **overrides: Any) -> "TileOptions":
        """Return the options that `to_checkpoint` stored, with `overrides` such as `source_mpp`."""
        options = {**stored_options, **overrides}
        check_options("tiles", cls, dict(stored_options))
        return cls(**options)


def list_slide_names(path: Path) -> tuple[str, str, str]:
    """Return the keys that identify a slide in `source_mpp`, in order of precedence."""
    return path.name, path.stem, get_slide_stem(path)


def get_slide_stem(path: str | Path) -> str:
    """Return the file name without its suffix. `.ome.tif` is one suffix."""
    stem = Path(path).stem
    return stem[:-4] if stem.lower().endswith(".ome") else stem
