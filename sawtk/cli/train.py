"""`sawtk train`."""

import argparse
import os
import shlex
import sys
from typing import Any

from sawtk.cli.arguments import add_config_arguments, apply_launcher
from sawtk.errors import Interrupted


def add_command(subparsers: Any) -> None:
    parser = subparsers.add_parser("train", help="train from a config")
    add_config_arguments(parser)
    parser.add_argument("--work-dir", help="output directory of the run (default: work_dirs/<config name>)")
    parser.add_argument(
        "--resume",
        nargs="?",
        const=True,
        default=False,
        metavar="CHECKPOINT",
        help="resume from CHECKPOINT; without it, resume the run in the work directory, or start it if there is none",
    )
    parser.set_defaults(handler=_run_train)


def _run_train(arguments: argparse.Namespace) -> None:
    from sawtk.apis.train import train

    apply_launcher(arguments.launcher)
    try:
        train(arguments.config, arguments.work_dir, arguments.resume, dict(arguments.cfg_options))
    except Interrupted as interruption:
        interruption.args = (f"Stopped, with a checkpoint. Resume with: {_format_resume_command(arguments)}",)
        raise


def _format_resume_command(arguments: argparse.Namespace) -> str:
    """Return the shell command that resumes the run, through the script that started it."""
    world_size = os.environ.get("WORLD_SIZE", "1")
    command = ["sawtk", "train", arguments.config]
    if sys.argv[0].endswith("train.py"):
        command = [sys.executable, sys.argv[0], arguments.config]
        if world_size != "1" and world_size == os.environ.get("LOCAL_WORLD_SIZE"):
            command = [sys.argv[0].removesuffix("train.py") + "dist_train.sh", arguments.config, world_size]
    command.append("--resume")
    if arguments.work_dir:
        command += ["--work-dir", arguments.work_dir]
    if arguments.cfg_options:
        command += ["--cfg-options", *(f"{key}={value!r}" for key, value in arguments.cfg_options)]
    return shlex.join(command)
