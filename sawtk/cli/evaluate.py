"""`sawtk evaluate`."""

import argparse
from typing import Any

from sawtk.cli.annotation_arguments import add_annotation_arguments
from sawtk.cli.arguments import add_list_arguments, add_prior_argument, add_run_arguments
from sawtk.cli.slide_arguments import add_slide_arguments, get_slide_overrides
from sawtk.errors import SawtkError


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("evaluate", help="score a model on labeled images or slides, or compare two models")
    add_run_arguments(parser)
    labeled_argument = parser.add_argument(
        "labeled",
        nargs="+",
        metavar="SOURCE",
        help="class directories, or lists with path, label and optionally group; .npz files for a model of features",
    )
    labeled_argument.required = False  # With nargs="*", argparse would reject sources that follow an option.
    parser.add_argument(
        "--out-dir", required=True, metavar="DIR", help="directory for metrics.json, errors.csv and report.html"
    )
    parser.add_argument("--compare", metavar="OTHER_RUN", help="a second model, to test the difference against noise")
    parser.add_argument(
        "--include-unlabeled", action="store_true", help="also score the images that training used without labels"
    )
    add_list_arguments(parser)
    add_prior_argument(parser)
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument("--precision", choices=["auto", "float32", "bfloat16"], default="auto")
    parser.add_argument("--seed", type=int, default=0, help="seed of the bootstrap (default: %(default)s)")
    add_annotation_arguments(parser, "annotated slides, instead of SOURCE")
    add_slide_arguments(parser, is_training=True)
    parser.set_defaults(handler=_run_evaluate)


def _run_evaluate(arguments: argparse.Namespace) -> None:
    from sawtk.apis.evaluate import evaluate
    from sawtk.collectives import ignore_process_group
    from sawtk.config.schema import EnvOptions
    from sawtk.reporting.evaluation_text import summarize_evaluation
    from sawtk.runtime.process import setup_process

    with ignore_process_group():  # `evaluate` leaves process-wide state to its caller.
        setup_process(EnvOptions(device=arguments.device))
    options = {key: value for key, value in vars(arguments).items() if key != "handler"}
    metrics = evaluate(**options | get_slide_overrides(arguments))
    print(*summarize_evaluation(metrics), sep="\n")
    print(f"Wrote report.html, metrics.json, errors.csv and left_out.csv to {arguments.out_dir}.")
    if errors := metrics.get("errors"):
        raise SawtkError(
            f"{len(errors)} slide(s) or tile(s) are unreadable, and `errors` in metrics.json lists them. Repair or "
            f"remove them. The first: {errors[0]}"
        )
