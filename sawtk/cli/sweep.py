"""`sawtk sweep`."""

import argparse
from typing import Any

from sawtk.cli.arguments import add_overrides_argument, parse_positive_int
from sawtk.errors import SawtkError


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("sweep", help="run methods x distributions x seeds, and write the tables")
    parser.add_argument("config", help="a sweep config file, or the name of a shipped sweep")
    parser.add_argument(
        "--work-dir", help="output directory for the runs and tables (default: work_dirs/<config name>)"
    )
    parser.add_argument(
        "--jobs", type=parse_positive_int, help="number of concurrent runs (default: one per GPU, or 1 without a GPU)"
    )
    parser.add_argument(
        "--launcher", choices=["local", "slurm", "none"], default="local", help="none only writes the tables"
    )
    parser.add_argument(
        "--only", nargs="+", action="extend", default=[], metavar="NAME", help="run only these methods or distributions"
    )
    add_overrides_argument(parser)
    parser.set_defaults(handler=_run_sweep)


def _run_sweep(arguments: argparse.Namespace) -> None:
    from sawtk.apis.sweep import sweep
    from sawtk.reporting.tables import format_markdown

    overrides = dict(arguments.cfg_options)
    rows = sweep(arguments.config, arguments.work_dir, overrides, arguments.jobs, arguments.launcher, arguments.only)
    print(format_markdown(rows))
    if failed_count := sum(row.failed for row in rows):
        raise SawtkError(
            f"{failed_count} runs failed. See error.txt in their work directories, then run the sweep again."
        )
