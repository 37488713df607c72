"""The entry point: dispatches to a command, and converts a `SawtkError` to one line and an exit status."""

import argparse
import signal
import sys
from collections.abc import Sequence

from sawtk import __version__
from sawtk.cli import calibrate, evaluate, export, fit, predict, report, segment, sweep, test, train
from sawtk.errors import Interrupted, SawtkError


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sawtk", description="Image classification with few labels, rare classes and an unlabeled pool."
    )
    parser.add_argument("--version", action="version", version=f"sawtk {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in (fit, evaluate, calibrate, predict, segment, export, report, train, test, sweep):
        module.add_command(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    arguments = build_parser().parse_args(argv)
    try:
        arguments.handler(arguments)
    except SawtkError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt as interruption:
        print(str(interruption) or "Stopped.", file=sys.stderr)
        sys.exit(128 + (interruption.signal if isinstance(interruption, Interrupted) else signal.SIGINT))
