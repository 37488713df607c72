"""Validates a config's options against the signature that receives them.

The annotation declares the valid values: `threshold: Fraction` rejects 1.5 and `"high"`, a `Literal` rejects a
misspelled choice, and a dataclass declares a nested dict.
"""

import dataclasses
import inspect
import math
import types
import typing
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

from sawtk.errors import SawtkError, make_unknown_name_error


class Range(NamedTuple):
    """The closed interval of an option's valid values, and its description in error messages."""

    low: float
    high: float
    description: str


Count = Annotated[int, Range(1, math.inf, "an integer of at least 1")]
NonNegativeInt = Annotated[int, Range(0, math.inf, "an integer of at least 0")]
Fraction = Annotated[float, Range(0, 1, "a number from 0 to 1")]
ImageSize = Annotated[int, Range(8, 1024, "an integer from 8 to 1024")]
OpenFraction = Annotated[float, Range(1e-9, 1 - 1e-9, "a number above 0 and below 1")]
NonNegative = Annotated[float, Range(0, 1e300, "a number of at least 0")]
Positive = Annotated[float, Range(1e-300, 1e300, "a number above 0")]

_TYPE_DESCRIPTIONS = {
    bool: "True or False",
    int: "an integer",
    float: "a number",
    str: "a string",
    dict: "a dict",
    list: "a list",
    type(None): "None",
}


def get_parameters(entry: Callable) -> tuple[dict[str, inspect.Parameter], bool]:
    """Return the named parameters of a function or class, and whether it accepts arbitrary keywords.

    A constructor with `**kwargs` also has the parameters of its base classes, except those in `entry.fixed_options`.
    """
    functions = [entry]
    if inspect.isclass(entry):
        classes = [cls for cls in inspect.getmro(entry)[:-1] if cls.__module__ != "torch.nn.modules.module"]
        functions = [vars(cls)["__init__"] for cls in classes if "__init__" in vars(cls)]
    named_parameters: dict[str, inspect.Parameter] = {}
    accepts_kwargs = False
    for function in functions:
        parameters = inspect.signature(function).parameters
        named_parameters = {
            name: parameter
            for name, parameter in parameters.items()
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        } | named_parameters
        accepts_kwargs = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
        if not accepts_kwargs:
            break
    for name in ("self", *getattr(entry, "fixed_options", ())):
        named_parameters.pop(name, None)
    return named_parameters, accepts_kwargs


def check_options(entry_name: str, entry: Callable, options: Mapping[str, Any], positional_count: int = 0) -> None:
    """Raise `SawtkError` if an option of `entry` is unknown, has an invalid value, or is required and missing.

    The first `positional_count` parameters are not options. Keyword-only parameters are never required, because
    sawtk may pass them.
    """
    parameters, accepts_kwargs = get_parameters(entry)
    parameters = dict(list(parameters.items())[positional_count:])
    for key, value in options.items():
        if key in parameters:
            check_value(f"{entry_name}.{key}", parameters[key].annotation, value)
        elif not accepts_kwargs:
            raise make_unknown_name_error(f"{entry_name} option", key, parameters)
    for key, parameter in parameters.items():
        is_required = parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY
        if is_required and key not in options:
            raise SawtkError(f"{entry_name} needs a value for {key!r}. Add it to the config.")


def check_value(name: str, annotation: Any, value: Any) -> None:
    """Raise `SawtkError` if `value` matches no member of `annotation`. An unsupported annotation matches any value."""
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    expected_descriptions = []
    for member in typing.get_args(annotation) if is_union else (annotation,):
        if isinstance(member, type) and dataclasses.is_dataclass(member) and isinstance(value, Mapping):
            check_options(name, member, value)
            return
        is_match, description = _match_annotation(member, value)
        if is_match:
            return
        expected_descriptions.append(description)
    if typing.get_origin(annotation) is Literal:
        raise make_unknown_name_error(name, value, map(str, typing.get_args(annotation)))
    raise SawtkError(
        f"{name} must be {' or '.join(expected_descriptions)}, but is {value!r}. Correct it in the config."
    )


def _match_annotation(annotation: Any, value: Any) -> tuple[bool, str]:
    """Return whether `value` matches `annotation`, which is not a union, and a description of the valid values."""
    origin = typing.get_origin(annotation) or annotation
    arguments = typing.get_args(annotation)
    if origin is Annotated:
        base_type, metadata = arguments[:2]
        is_match, description = _match_annotation(base_type, value)
        if isinstance(metadata, Range):
            return is_match and metadata.low <= value <= metadata.high, metadata.description
        return is_match, description
    if origin is Literal:
        return value in arguments, " or ".join(map(repr, arguments))
    if dataclasses.is_dataclass(origin):
        return dataclasses.is_dataclass(value), "a dict"
    if origin not in _TYPE_DESCRIPTIONS:
        return True, ""
    accepted_types: Any = {float: (int, float), list: (list, tuple)}.get(origin, origin)
    is_match = isinstance(value, accepted_types) and isinstance(value, bool) == (origin is bool)
    return is_match, _TYPE_DESCRIPTIONS[origin]


def parse_interval(name: str, value: Any, annotation: Any) -> tuple[float, float]:
    """Return `value` as `(low, high)`, with both bounds checked against `annotation`. A scalar sets both bounds."""
    bounds = value if isinstance(value, list | tuple) else (value, value)
    for bound in bounds:
        check_value(name, annotation, bound)
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise SawtkError(f"{name} is {value!r}. Use one number, or a pair (low, high) with low <= high.")
    return bounds[0], bounds[1]


def to_dataclass(dataclass_type: type[Any], value: Any) -> Any:
    """Convert a config's dict to `dataclass_type`. None gives the defaults, and an instance is returned unchanged."""
    return value if isinstance(value, dataclass_type) else dataclass_type(**(value or {}))
