"""The tiling of a model that gives one label per large image, and its form in configs and ONNX metadata."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sawtk.files.images.color import BACKGROUND_COLOR
from sawtk.files.images.decode import describe_preprocessing
from sawtk.files.images.intensity import IntensityRanges
from sawtk.options import Count, check_value
from sawtk.slides.options import TileOptions

_DECODING_KEYS = ("intensity_ranges", "nan_value", "background_color", "exif_transpose", "channel_order")


@dataclass(frozen=True)
class BagTiling:
    """A tile's side is `downsample` times the one that `options` define."""

    options: TileOptions
    downsample: int = 1

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], **overrides: Any) -> "BagTiling":
        """Return the tiling that `to_dict` stored. `overrides` are fields of `TileOptions`."""
        options: dict[str, Any] = {"target_mpp": None, **values}
        downsample = options.pop("downsample", 1)
        check_value("tiling.downsample", Count, downsample)
        return cls(TileOptions.from_checkpoint(options, **overrides), downsample)

    def to_dict(self) -> dict[str, Any]:
        return self.options.to_checkpoint() | {"downsample": self.downsample}

    def with_options(self, **options: Any) -> "BagTiling":
        return dataclasses.replace(self, options=dataclasses.replace(self.options, **options))

    def describe(self) -> str:
        side, mpp = self.options.tile_size * self.downsample, self.options.target_mpp
        return f"{side * mpp:g} µm tiles" if isinstance(mpp, int | float) else f"{side} px tiles"


def describe_tiling(tiling: BagTiling, image_size: int, ranges: IntensityRanges) -> dict[str, Any]:
    """Return how an image becomes the model's input, for a program that reimplements it."""
    decoding = describe_preprocessing(image_size, ranges, False)
    return {
        **tiling.to_dict(),
        **{key: decoding[key] for key in _DECODING_KEYS},
        "image_size": image_size,
        "resample": "area",
        "last_tile": "shifted to end at the edge",
        "padding_color": BACKGROUND_COLOR,
    }
