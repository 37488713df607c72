"""Combines the option `source_mpp` with the resolutions in a list of slides."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from sawtk.errors import make_unknown_name_error
from sawtk.slides.options import TileOptions, list_slide_names
from sawtk.slides.sources import SlideSource


def apply_listed_mpp(options: TileOptions, source: SlideSource) -> TileOptions:
    """A slide list's resolution has precedence over a value for all slides, but not over one for this slide."""
    if source.source_mpp is None:
        return options
    values_by_stem = options.source_mpp if isinstance(options.source_mpp, Mapping) else {}
    return dataclasses.replace(options, source_mpp={source.stem: source.source_mpp, **values_by_stem})


def check_source_mpp_keys(options: TileOptions, sources: Sequence[SlideSource]) -> None:
    """Raise `SawtkError` if a key of `options.source_mpp` names none of `sources`."""
    names = {name for source in sources for name in list_slide_names(Path(source.path))}
    for key in options.source_mpp if isinstance(options.source_mpp, Mapping) else ():
        if key != "*" and key not in names:
            raise make_unknown_name_error("slide in --source-mpp", key, (source.stem for source in sources))
