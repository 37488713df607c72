"""`sawtk export`."""

import argparse
from typing import Any

from sawtk.cli.arguments import add_prior_argument, add_run_arguments


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("export", help="write a run's classifier as ONNX")
    add_run_arguments(parser)
    parser.add_argument("out", metavar="MODEL.onnx", help="the output file")
    parser.add_argument(
        "--details",
        action="store_true",
        help="add the outputs confidence, unknown_score and label; a model with thresholds always has them",
    )
    add_prior_argument(parser, ("balanced", "pool"))
    parser.set_defaults(handler=_run_export)


def _run_export(arguments: argparse.Namespace) -> None:
    from sawtk.apis.export import export_run
    from sawtk.reporting.operating_points import describe_prior

    result = export_run(arguments.run, arguments.out, arguments.custom_imports, arguments.details, arguments.prior)
    print(f"Wrote {arguments.out}. Its outputs differ from PyTorch's by at most {result.max_difference:.1g}.")
    print(describe_prior(result.prior))
    output_names = ", ".join(result.output_names)
    if result.has_thresholds:
        print(
            f"The model has thresholds, so its outputs are {output_names}. "
            "Only label applies them: it is a class index, or -1 where the model abstains."
        )
    elif arguments.details:
        print(f"Its outputs are {output_names}.")
    else:
        print(f"Its one output is {output_names}. --details adds confidence, unknown_score and label.")
