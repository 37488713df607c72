"""`sawtk predict`."""

import argparse
import sys
from typing import Any

from sawtk.cli.arguments import add_prior_argument, add_run_arguments
from sawtk.cli.slide_arguments import add_slide_arguments, get_slide_overrides
from sawtk.errors import SawtkError

_MAX_PRINTED_ERRORS = 20


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("predict", help="classify images, and write the predictions to a CSV file")
    add_run_arguments(parser)
    parser.add_argument(
        "images",
        nargs="+",
        metavar="IMAGE_OR_DIR",
        help="image files, directories or lists; .npy or .npz files for a model of features",
    )
    parser.add_argument("--image-root", metavar="DIR", help="base directory of relative paths in lists")
    parser.add_argument("--path-column", metavar="NAME", help="name of the path column in lists")
    parser.add_argument(
        "--out", default="predictions.csv", help="a new file, or an unmodified earlier output (default: %(default)s)"
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument(
        "--details",
        action="store_true",
        help="add the column unknown_score, the box of a large image's strongest tile, and the input lists' columns",
    )
    parser.add_argument("--heatmaps", metavar="DIR", help="for a model that pools tiles: write a picture per image")
    add_slide_arguments(parser)
    add_prior_argument(parser)
    parser.set_defaults(handler=_run_predict)


def _run_predict(arguments: argparse.Namespace) -> None:
    from sawtk.apis.predict import load
    from sawtk.collectives import ignore_process_group
    from sawtk.config.schema import EnvOptions
    from sawtk.reporting.operating_points import describe_prior
    from sawtk.runtime.process import setup_process

    with ignore_process_group():  # `load` leaves process-wide state to its caller.
        setup_process(EnvOptions(device=arguments.device))
    predictor = load(
        arguments.run,
        arguments.device,
        arguments.custom_imports,
        arguments.precision,
        arguments.prior,
        get_slide_overrides(arguments),
    )
    list_options = {"image_root": arguments.image_root, "path_column": arguments.path_column}
    summary = predictor.write_predictions(
        arguments.images, arguments.out, arguments.details, arguments.heatmaps, **list_options
    )
    print(f"Wrote {arguments.out}.")
    print(describe_prior(predictor.prior))
    if predictor.calibration and predictor.calibration.thresholds:
        print(f"Abstained on {summary.abstention_count} of {summary.classified_count} images, whose label is empty.")
    if summary.unknown_count:
        print(f"{summary.unknown_count} image(s) are probably of none of the classes: see unknown_score in --details.")
    if errors := summary.errors:
        print(*errors[:_MAX_PRINTED_ERRORS], sep="\n", file=sys.stderr)
        raise SawtkError(
            f"{len(errors)} file(s) were unreadable, and their rows have no label. All other files were classified."
        )
