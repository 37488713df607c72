"""The arguments of commands that read annotated slides."""

import argparse
from typing import Any


def add_annotation_arguments(parser: argparse.ArgumentParser, title: str) -> Any:
    """Add the slides, their annotations and the fields of `AnnotationOptions` as a group, and return the group."""
    group = parser.add_argument_group(title, argument_default=argparse.SUPPRESS)
    path_options: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "PATH"}
    group.add_argument(
        "--slides", help="slides, directories, or lists with path and optionally patient", **path_options
    )
    group.add_argument(
        "--annotations", help="GeoJSON, XML or mask files named after their slides, or directories", **path_options
    )
    group.add_argument(
        "--annotation-origin",
        choices=["auto", "bounds", "image"],
        help="coordinates start at the scanned region or the whole image (default: bounds for GeoJSON, image for XML)",
    )
    group.add_argument(
        "--min-label-fraction",
        type=float,
        metavar="FRACTION",
        help="area of a tile that one class must cover (default: 0.75)",
    )
    group.add_argument("--mask-classes", nargs="+", metavar="VALUE=CLASS", help="the class of each value of a mask")
    group.add_argument("--mask-unlabeled-value", metavar="VALUE", help="a mask's unannotated value (default: 0)")
    return group
