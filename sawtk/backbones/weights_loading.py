"""Finds a timm model's state dict in a weights file, validates its keys and loads it."""

import contextlib
import inspect
import re
from collections import Counter
from collections.abc import Callable
from typing import Any
from unittest import mock

import timm
from torch import Tensor, nn

from sawtk.backbones.weights_file import WeightsFile, remove_wrapper_names
from sawtk.errors import SawtkError

StateDict = dict[str, Tensor]
# Top-level modules of classification and pretraining heads. They do not contribute to the features.
_HEAD_PATTERN = re.compile(
    r"(\w*heads?(_dist)?|fc\d*|classifier|aux_?logits|projector|predictor|decoder\w*|mask_token)(\.|$)", re.IGNORECASE
)


def create_model_from_file(
    name: str, options: dict[str, Any], weights_file: WeightsFile, prefix: str | None, strict: bool
) -> nn.Module:
    """Call `timm.create_model` with the tensors of `weights_file`. See `TimmBackbone` for `prefix` and `strict`."""

    def load_pretrained(model: nn.Module, filter_fn: Callable | None = None, **_: Any) -> None:
        state_dict = _select_state_dict(model, weights_file, prefix, filter_fn)
        if mismatch := _describe_mismatch(model, state_dict, strict):
            raise SawtkError(f"The weights in {weights_file.path} do not match {name}: {mismatch}.")
        model.load_state_dict(state_dict, strict=False)

    # timm passes an architecture's key conversion (`filter_fn`) only to its own loader, which reports no mismatch.
    with mock.patch("timm.models._builder.load_pretrained", side_effect=load_pretrained) as patched_loader:
        model = timm.create_model(name, pretrained=True, **options)
    if not patched_loader.called:  # A user's entry point may not use timm's builder.
        load_pretrained(model)
    patched_loader.reset_mock()  # Release the references to the model.
    return model


def _select_state_dict(
    model: nn.Module, weights_file: WeightsFile, prefix: str | None, filter_fn: Callable | None
) -> StateDict:
    """Return the converted tensors under the key prefix that has the most of the model's parameters."""
    parameter_names = {name for name, _ in model.named_parameters()}
    if prefix is None:
        prefixes = _list_prefixes(weights_file, minimum_count=len(parameter_names) // 8)
    else:
        prefix = remove_wrapper_names(f"{prefix.rstrip('.')}.").lstrip(".")
        prefixes = [weights_file.default_prefix + prefix, prefix]
    complete_state_dicts: dict[str, StateDict] = {}
    incomplete_state_dicts = []
    for candidate in prefixes:
        state_dict = {
            key.removeprefix(candidate): tensor
            for key, tensor in weights_file.tensors.items()
            if key.startswith(candidate)
        }
        state_dict = _convert_state_dict(state_dict, model, filter_fn)
        if not parameter_names <= state_dict.keys():
            incomplete_state_dicts.append(state_dict)
        elif not any(
            all(state_dict[key].equal(previous[key]) for key in parameter_names)
            for previous in complete_state_dicts.values()
        ):
            complete_state_dicts[candidate] = state_dict
    if len(complete_state_dicts) > 1 and weights_file.default_prefix not in complete_state_dicts:
        first_prefix, second_prefix, *_ = complete_state_dicts
        raise SawtkError(
            f"{weights_file.path} has {len(complete_state_dicts)} different backbones, "
            f"such as {first_prefix!r} and {second_prefix!r}. Select one with model.backbone.weights_prefix."
        )
    return max(
        complete_state_dicts.values() or incomplete_state_dicts,
        key=lambda state_dict: len(parameter_names & state_dict.keys()),
    )


def _list_prefixes(weights_file: WeightsFile, minimum_count: int) -> list[str]:
    """Return the default prefix, then each longer one that at least `minimum_count` keys start with."""
    prefix_length = len(weights_file.default_prefix)
    keys = [key for key in weights_file.tensors if key.startswith(weights_file.default_prefix)]
    prefix_counts = Counter(key[: end + 1] for key in keys for end in range(prefix_length, len(key)) if key[end] == ".")
    return [weights_file.default_prefix, *(prefix for prefix, count in prefix_counts.items() if count >= minimum_count)]


def _convert_state_dict(state_dict: StateDict, model: nn.Module, filter_fn: Callable | None) -> StateDict:
    """Apply timm's conversion, which renames keys of other libraries and resamples position embeddings."""
    if filter_fn is not None:
        arguments = (dict(state_dict), model)[: len(inspect.signature(filter_fn).parameters)]
        with contextlib.suppress(Exception):  # `_describe_mismatch` reports keys of another architecture.
            return filter_fn(*arguments)
    return state_dict


def _describe_mismatch(model: Any, state_dict: StateDict, strict: bool) -> str | None:
    """Return the first kind of mismatch and its remedy, or None."""
    expected_tensors = model.state_dict()
    buffers = dict(model.named_buffers())
    required_keys = [key for key, _ in model.named_parameters()]
    if strict:
        required_keys += [key for key in buffers if key in expected_tensors and not key.endswith("num_batches_tracked")]
    remedy = "Check the backbone's name and options"
    if missing_keys := [key for key in required_keys if key not in state_dict]:
        return f"{len(missing_keys)} key(s) are missing, such as {missing_keys[0]}. {remedy}"
    common_keys = [key for key in expected_tensors if key in state_dict]
    if mismatched_keys := [key for key in common_keys if state_dict[key].shape != expected_tensors[key].shape]:
        key = mismatched_keys[0]
        config = model.pretrained_cfg
        size_remedy = f", or use its image size, {config['input_size'][-1]}" if config["fixed_input_size"] else ""
        shapes = f"{list(state_dict[key].shape)}, expected {list(expected_tensors[key].shape)}"
        return f"{key} has shape {shapes}. {remedy}{size_remedy}"
    classifiers = model.pretrained_cfg.get("classifier") or ()
    head_prefixes = tuple(f"{name}." for name in ([classifiers] if isinstance(classifiers, str) else classifiers))
    unexpected_keys = [
        key
        for key in state_dict
        if key not in expected_tensors and key not in buffers and not key.startswith(head_prefixes)
        if not _HEAD_PATTERN.match(key)
    ]
    if strict and unexpected_keys:
        return (
            f"{len(unexpected_keys)} key(s) are unexpected, such as {unexpected_keys[0][:80]}. "
            f"{remedy}, or set model.backbone.strict=False to discard them"
        )
    return None
