"""Arguments that several commands share. Parsing them does not import MMEngine, so `--help` is fast."""

import argparse
import ast
from collections.abc import Sequence
from typing import Any

_CONSTANTS = {"true": True, "false": False, "none": None}


def _evaluate_literal(node: ast.expr) -> Any:
    """Evaluate a Python literal, in which a bare identifier is a string and `dict(a=1)` is a dict."""
    if isinstance(node, ast.Name):
        return _CONSTANTS.get(node.id.lower(), node.id)
    if isinstance(node, ast.List | ast.Tuple):
        return [_evaluate_literal(item) for item in node.elts]
    if isinstance(node, ast.Call) and ast.unparse(node.func) == "dict" and not node.args:
        return {keyword.arg: _evaluate_literal(keyword.value) for keyword in node.keywords}
    return ast.literal_eval(node)


def parse_override(text: str) -> tuple[str, Any]:
    """Split `KEY=VALUE`. A value that is not a literal, such as a path, is returned as a string."""
    key, separator, value = text.partition("=")
    if not separator:
        raise argparse.ArgumentTypeError(f"{text!r} has no value. Write KEY=VALUE.")
    try:
        return key, value if "#" in value else _evaluate_literal(ast.parse(value, mode="eval").body)
    except (SyntaxError, ValueError):
        return key, value


def add_overrides_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action="extend",
        type=parse_override,
        default=[],
        metavar="KEY=VALUE",
        help="override config keys, such as train_cfg.max_epochs=10",
    )


def parse_positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not an integer of at least 1")
    return int(text)


def add_config_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the config, its overrides and the launcher, which `train` and `test` share."""
    parser.add_argument("config", help="a config file, or the name of a shipped config, such as demo")
    add_overrides_argument(parser)
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm"],
        default="none",
        help="slurm reads the ranks from srun's environment; torchrun's ranks are always detected",
    )
    parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)


def apply_launcher(launcher: str) -> None:
    """Set torchrun's environment variables, if `launcher` uses different ones."""
    if launcher == "slurm":
        from sawtk.runtime.slurm import set_env_from_slurm

        set_env_from_slurm()


def add_prior_argument(
    parser: argparse.ArgumentParser, names: Sequence[str] = ("balanced", "pool", "estimate")
) -> None:
    parser.add_argument(
        "--prior",
        choices=names,
        help="the class prior that the probabilities assume (default: the model's own, which is balanced after fit)",
    )


def add_list_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the fields of `ReadOptions`."""
    parser.add_argument("--image-root", metavar="DIR", help="base directory of relative paths in lists")
    for role in ("path", "label", "group"):
        parser.add_argument(f"--{role}-column", metavar="NAME", help=f"name of the {role} column in lists")
    parser.add_argument(
        "--group-by",
        default="auto",
        metavar="LEVEL_OR_REGEX",
        help="a subdirectory level below the class directories, a regular expression for file names, or none "
        "(default: infer groups from subdirectories and from columns such as patient_id)",
    )
    parser.add_argument(
        "--extra-classes",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="labels that are classes although they look like a missing value or a note",
    )


def add_run_arguments(parser: argparse.ArgumentParser, run_help: str = "a work directory, or a checkpoint") -> None:
    """Add the path of a trained run, and the modules that loading it needs."""
    parser.add_argument("run", metavar="RUN", help=run_help)
    parser.add_argument(
        "--custom-imports",
        nargs="+",
        default=[],
        metavar="MODULE",
        help="modules that register the run's custom entries",
    )
