"""The arguments of commands that read slides: the fields of `TileOptions`."""

import argparse
import dataclasses
from typing import Any

from sawtk.cli.arguments import parse_positive_int
from sawtk.slides.options import TileOptions


def parse_target_mpp(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor none") from None


def _parse_source_mpp(text: str) -> tuple[str, float]:
    stem, _, value = text.rpartition("=")
    try:
        return stem or "*", float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor STEM=NUMBER") from None


def add_slide_arguments(parser: argparse.ArgumentParser, is_training: bool = False) -> None:
    """Add the arguments that `get_slide_overrides` reads. Only training sets the tile size and the resolution."""
    group = parser.add_argument_group("slides and large images", argument_default=argparse.SUPPRESS)
    if is_training:
        group.add_argument("--tile-size", type=parse_positive_int, metavar="PIXELS", help="tile side (default: 224)")
        group.add_argument(
            "--target-mpp",
            type=parse_target_mpp,
            metavar="MPP",
            help="microns per tile pixel, or none for the image's pixels (default: 0.5 for slides, otherwise none)",
        )
    group.add_argument(
        "--source-mpp",
        type=_parse_source_mpp,
        action="append",
        metavar="[STEM=]MPP",
        help="microns per pixel of all slides, or of one, instead of the metadata; can be repeated",
    )
    group.add_argument(
        "--bands", type=parse_positive_int, nargs="+", metavar="BAND", help="one band, or red, green and blue, from 1"
    )
    group.add_argument(
        "--value-range", type=float, nargs=2, metavar=("BLACK", "WHITE"), help="sample values of black and white"
    )
    group.add_argument(
        "--tissue", choices=["auto", "on", "off"], help="tissue detection; auto applies it to scanned color slides"
    )
    group.add_argument(
        "--tissue-masks", metavar="PATH", help="one mask for all slides, or a directory with one per slide stem"
    )
    group.add_argument(
        "--min-tissue-fraction",
        type=float,
        metavar="FRACTION",
        help=f"tissue that a tile needs (default: {TileOptions.min_tissue_fraction if is_training else 'as trained'})",
    )


def get_slide_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the fields of `TileOptions` that the command line sets. The others are absent from `arguments`."""
    names = [field.name for field in dataclasses.fields(TileOptions)]
    overrides = {name: getattr(arguments, name) for name in names if hasattr(arguments, name)}
    if "source_mpp" in overrides:
        overrides["source_mpp"] = dict(overrides["source_mpp"])
    return overrides
