"""sawtk's exceptions, and helpers that build their messages."""

import difflib
import importlib
from collections.abc import Iterable
from typing import Any

_MAX_LISTED_NAMES = 30
_MAX_SUMMARY_LENGTH = 240


class SawtkError(Exception):
    """An error in the user's input or environment.

    The message is one line that names the cause and the remedy. The command line prints it without a traceback.
    """


class Interrupted(KeyboardInterrupt):
    """Raised when the signal with the number `signal` stops a run. The run saves its checkpoint before it exits."""

    def __init__(self, signal: int) -> None:
        super().__init__("The run was stopped, and can be resumed.")
        self.signal = signal


def make_unknown_name_error(kind: str, name: object, valid_names: Iterable[str], remedy: str = "") -> SawtkError:
    """Return an error that suggests the closest of `valid_names`, or else lists them and appends `remedy`."""
    choices = sorted(valid_names)
    choice_by_lowercase = {choice.lower(): choice for choice in choices}
    if matches := difflib.get_close_matches(str(name).lower(), choice_by_lowercase, n=1):
        return SawtkError(f"Unknown {kind} {name!r}. Did you mean {choice_by_lowercase[matches[0]]!r}?")
    choice_list = ", ".join(choices[:_MAX_LISTED_NAMES]) + (", ..." if len(choices) > _MAX_LISTED_NAMES else "")
    return SawtkError(f"Unknown {kind} {name!r}. Choose from: {choice_list or '(none)'}. {remedy}".strip())


def summarize_error(error: BaseException) -> str:
    """Return the message of `error` as one truncated line that ends with a period, for use in a `SawtkError`."""
    if not str(error):
        return f"{type(error).__name__}."
    return " ".join(str(error).split())[:_MAX_SUMMARY_LENGTH].rstrip(".") + "."


def import_optional(module_name: str, *dependency_names: str) -> Any:
    """Import optional modules, and return the first. If any is missing, the error has one pip command for all."""
    names = (module_name, *dependency_names)
    try:
        modules = [importlib.import_module(name) for name in names]
    except ImportError as error:
        raise SawtkError(
            f"An optional package is missing: {summarize_error(error)} Run: pip install {' '.join(names)}"
        ) from error
    return modules[0]
