"""A classifier with the tile geometry that it is applied with."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sawtk.errors import SawtkError, make_unknown_name_error
from sawtk.inference.predictor import Predictor
from sawtk.runtime.device import DeviceConfig
from sawtk.slides.options import TileOptions
from sawtk.slides.slide import Slide, open_slide, resolve_options
from sawtk.slides.source_mpp import apply_listed_mpp, check_source_mpp_keys
from sawtk.slides.sources import SlideSource


@dataclass(frozen=True)
class TileModel:
    """A `Predictor`, and the options that cut slides into its inputs."""

    predictor: Predictor
    options: TileOptions
    device_config: DeviceConfig

    def get_slide_options(self, source: SlideSource) -> TileOptions:
        return apply_listed_mpp(self.options, source)

    def open_slide(self, source: SlideSource) -> Slide:
        return open_slide(source.path, self.get_slide_options(source))

    def read_input(self, slide: Slide, box: np.ndarray) -> np.ndarray:
        """Return the tile at `box`, resized as the model's training images were."""
        return slide.read_model_input(box, self.predictor.image_size)


def build_tile_model(
    checkpoint: dict[str, Any],
    device_config: DeviceConfig,
    sources: Sequence[SlideSource],
    overrides: Mapping[str, Any],
    prior: str | None = None,
) -> TileModel:
    """Return the checkpoint's model for `sources`. `overrides` are fields of `TileOptions`."""
    field_names = [field.name for field in dataclasses.fields(TileOptions)]
    if unknown_name := next((name for name in overrides if name not in field_names), None):
        raise make_unknown_name_error("option", unknown_name, field_names)
    predictor = Predictor(checkpoint, device_config, prior)
    if predictor.num_features is not None:
        raise SawtkError("The model takes precomputed features, so it cannot classify tiles. Use a model of images.")
    if getattr(predictor, "bag_reader", None):
        raise SawtkError("The model gives one label per image, not per tile. Use sawtk predict with --heatmaps.")
    stored_options = checkpoint["preprocessing"].get("tiles")
    options = TileOptions.from_checkpoint(stored_options or {"tile_size": predictor.image_size}, **overrides)
    check_source_mpp_keys(options, sources)
    for name in ("tile_size", "target_mpp") if stored_options else ():
        if getattr(options, name) != stored_options[name]:
            raise SawtkError(
                f"{name} is {getattr(options, name)}, but the model was trained with {stored_options[name]}. "
                f"Remove --{name.replace('_', '-')}. To correct a slide's resolution, pass --source-mpp."
            )
    if options.target_mpp == "auto":
        for source in sources:
            if resolve_options([source.path], apply_listed_mpp(options, source)).target_mpp is not None:
                raise SawtkError(
                    f"The model was trained on ordinary images, so the scale for the slide {source.path} is unknown. "
                    "Pass --target-mpp with the training images' microns per pixel (or none, for the slide's pixels), "
                    f"and --tile-size with their side if it is not {predictor.image_size}."
                )
        options = dataclasses.replace(options, target_mpp=None)
    return TileModel(predictor, options, device_config)
