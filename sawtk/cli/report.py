"""`sawtk report`."""

import argparse
from typing import Any

from sawtk.cli.arguments import add_run_arguments, parse_positive_int


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("report", help="regenerate a run's HTML report")
    add_run_arguments(parser, run_help="a work directory")
    parser.add_argument(
        "--label-budget",
        type=parse_positive_int,
        metavar="N",
        help="images to suggest for labeling (default: as in fit)",
    )
    parser.set_defaults(handler=_run_report)


def _run_report(arguments: argparse.Namespace) -> None:
    from sawtk.apis.report import report
    from sawtk.collectives import ignore_process_group
    from sawtk.runtime.process import setup_process

    with ignore_process_group():  # `report` leaves process-wide state to its caller.
        setup_process()
    print(f"Wrote {report(arguments.run, arguments.custom_imports, arguments.label_budget)}.")
