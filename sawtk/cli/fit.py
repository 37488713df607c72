"""`sawtk fit`."""

import argparse
from pathlib import Path
from typing import Any

from sawtk.cli.annotation_arguments import add_annotation_arguments
from sawtk.cli.arguments import add_list_arguments, add_overrides_argument, parse_positive_int
from sawtk.cli.slide_arguments import add_slide_arguments, get_slide_overrides
from sawtk.errors import SawtkError


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("fit", help="train a classifier on your own images, with no config")
    source_options = {"nargs": "+", "action": "extend", "metavar": "DIR_OR_CSV"}
    parser.add_argument(
        "--labeled",
        help="class directories, or lists with path, label and optionally group",
        **source_options,
    )
    parser.add_argument("--unlabeled", help="directories or lists of images without labels", **source_options)
    parser.add_argument(
        "--val", help="labeled images to compare the candidates on (default: folds of --labeled)", **source_options
    )
    add_list_arguments(parser)
    parser.add_argument("--work-dir", required=True, help="output directory for the model, the report and the caches")
    parser.add_argument(
        "--backbone", nargs="+", action="extend", help="timm names, or weights files named after their architecture"
    )
    parser.add_argument("--weights", metavar="FILE", help="local weights file; requires a single --backbone")
    parser.add_argument("--image-size", type=parse_positive_int, help="default: 224, or 140 for images of up to 96 px")
    parser.add_argument(
        "--finetune",
        action=argparse.BooleanOptionalAction,
        help="train the backbone too (default: if there is time and it helps)",
    )
    parser.add_argument("--time-limit", type=float, default=600, metavar="SECONDS", help="default: %(default)s")
    parser.add_argument(
        "--label-budget",
        type=parse_positive_int,
        default=48,
        metavar="N",
        help="images to suggest for labeling (default: %(default)s)",
    )
    parser.add_argument(
        "--no-flip", dest="flip", action="store_false", help="never mirror an image (default: test whether it helps)"
    )
    parser.add_argument(
        "--no-colour",
        "--no-color",
        dest="colour",
        action="store_false",
        help="disable color augmentation, if color or intensity determines the class",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache-dir", help="cache of decoded images and features, which work directories can share")
    add_overrides_argument(parser)
    _add_annotated_slide_arguments(parser)
    add_slide_arguments(parser, is_training=True)
    parser.set_defaults(handler=_run_fit)


def _add_annotated_slide_arguments(parser: argparse.ArgumentParser) -> None:
    group = add_annotation_arguments(parser, "annotated slides, instead of --labeled")
    group.add_argument(
        "--val-slides",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="annotated slides to compare the candidates on (default: folds of --slides)",
    )
    group.add_argument(
        "--max-labeled-tiles",
        type=parse_positive_int,
        metavar="N",
        help="per class and slide (default: from --time-limit)",
    )
    group.add_argument(
        "--max-unlabeled-tiles",
        type=int,
        metavar="N",
        help="per slide; 0 disables the pool (default: from --time-limit)",
    )


def _run_fit(arguments: argparse.Namespace) -> None:
    from sawtk.apis.fit import fit
    from sawtk.inference.report_data import read_comparison

    options = {key: value for key, value in vars(arguments).items() if key not in ("handler", "cfg_options")}
    try:
        fit(**options | get_slide_overrides(arguments), overrides=dict(arguments.cfg_options))
    except KeyboardInterrupt as interruption:
        interruption.args = ("Stopped. Run the same command to resume.",)
        raise
    work_dir = Path(arguments.work_dir)
    if error_count := read_comparison(work_dir).get("slides", {}).get("error_count"):
        raise SawtkError(
            f"The model was trained without {error_count} unusable slide(s) or tile(s). "
            f"Repair or remove those that {work_dir / 'left_out.csv'} lists."
        )
