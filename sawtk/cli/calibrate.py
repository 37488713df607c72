"""`sawtk calibrate`."""

import argparse
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from sawtk.cli.arguments import add_list_arguments, add_prior_argument, add_run_arguments
from sawtk.errors import SawtkError


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "calibrate",
        help="set a model's minimum recall or precision and its class prior",
        description="Store thresholds in the model, and print what they promise and cost. New targets replace all "
        "earlier ones. Without options, print the current state.",
    )
    add_run_arguments(parser)
    list_options: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    parser.add_argument(
        "--min-recall", metavar="CLASS=X", help="find this fraction of a class, such as defect=0.95", **list_options
    )
    parser.add_argument(
        "--min-precision",
        metavar="[CLASS=]X",
        help="abstain so that this fraction of all given labels, or of one class's, is correct",
        **list_options,
    )
    parser.add_argument("--reset", action="store_true", help="remove the targets and their thresholds")
    add_prior_argument(parser, ("balanced", "pool"))
    parser.add_argument(
        "--val",
        nargs="+",
        metavar="SOURCE",
        help="labeled images or features to calibrate on, in place of the stored held-out predictions",
    )
    parser.add_argument(
        "--include-unlabeled", action="store_true", help="also use the images that training used without labels"
    )
    add_list_arguments(parser)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.set_defaults(handler=_run_calibrate)


def _parse_targets(option: str, texts: Sequence[str], needs_class: bool) -> dict[Any, float]:
    """Return the values of `[CLASS=]X` by class name, and under None the one without a class. X may end with %."""
    values: dict[str | None, float] = {}
    for text in texts:
        name, separator, number = text.strip().rpartition("=")
        key = name if separator else None
        if needs_class and key is None:
            raise SawtkError(f"{option} is {text!r}, expected CLASS=X. Write a class and a value, as in defect=0.95.")
        if key in values:
            raise SawtkError(f"{option} has two values for {'all labels' if key is None else repr(key)}. Keep one.")
        try:
            values[key] = float(Decimal(number.removesuffix("%")) / (100 if number.endswith("%") else 1))
        except ArithmeticError:
            raise SawtkError(f"{option} has the value {number!r}, expected a number. Write 0.95 or 95%.") from None
    return values


def _run_calibrate(arguments: argparse.Namespace) -> None:
    min_recall = _parse_targets("--min-recall", arguments.min_recall, needs_class=True)
    min_precision = _parse_targets("--min-precision", arguments.min_precision, needs_class=False)
    from sawtk.apis.calibrate import calibrate
    from sawtk.collectives import ignore_process_group
    from sawtk.config.schema import EnvOptions
    from sawtk.runtime.process import setup_process

    if arguments.val:
        with ignore_process_group():  # `calibrate` leaves process-wide state to its caller.
            setup_process(EnvOptions(device=arguments.device))
    options = {key: value for key, value in vars(arguments).items() if key != "handler"}
    options |= {"min_recall": min_recall, "min_precision": min_precision}
    result = calibrate(**options)
    print(*result.messages, sep="\n")
