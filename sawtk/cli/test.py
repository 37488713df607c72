"""`sawtk test`."""

import argparse
import contextlib
import json
from pathlib import Path
from typing import Any

from sawtk.cli.arguments import add_config_arguments, apply_launcher
from sawtk.errors import SawtkError


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("test", help="score a checkpoint on a config's evaluation images")
    add_config_arguments(parser)
    parser.add_argument("checkpoint", help="a checkpoint, or a work directory")
    parser.add_argument("--out", help="also write the scores to this JSON file")
    parser.set_defaults(handler=_run_test)


def _run_test(arguments: argparse.Namespace) -> None:
    from sawtk import collectives
    from sawtk.apis.test import test
    from sawtk.files.atomic import write_json
    from sawtk.reporting.text import describe_recall, describe_scores

    if arguments.out:
        _check_replaceable(Path(arguments.out))
    apply_launcher(arguments.launcher)
    scores = test(arguments.config, arguments.checkpoint, dict(arguments.cfg_options))
    if collectives.get_rank() == 0:
        print(describe_recall(scores["recall"], scores["labeled_counts"]))
        print(f"Result on {scores['evaluated_on']} (EMA weights): {describe_scores(scores)}")
        if arguments.out:
            write_json(arguments.out, scores)


def _check_replaceable(path: Path) -> None:
    """Reject an existing file, such as a run's record or checkpoint, unless it is empty or holds earlier scores."""
    if not path.is_file() or not path.stat().st_size:
        return
    with contextlib.suppress(OSError, ValueError):
        contents = json.loads(path.read_bytes())
        if isinstance(contents, dict) and "evaluated_on" in contents and "history" not in contents:
            return
    raise SawtkError(f"{path} exists, and was not written by sawtk test. Choose another --out, or move that file.")
