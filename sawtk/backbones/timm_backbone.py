"""Any timm model as a backbone."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import timm
import torch
from torch import nn

from sawtk.backbones.architecture import has_fixed_input_size, resolve_architecture
from sawtk.backbones.repository import fetch_repository_weights, is_repository, read_repository_config
from sawtk.backbones.weights_file import read_weights_file
from sawtk.backbones.weights_loading import create_model_from_file
from sawtk.errors import SawtkError, make_unknown_name_error, summarize_error
from sawtk.registry import BACKBONES


@BACKBONES.register_module(name="TimmBackbone")
def create_timm_backbone(
    name: str,
    pretrained: bool = False,
    weights: str | None = None,
    small_stem: bool = False,
    options: dict | None = None,
    mean: list | None = None,
    std: list | None = None,
    weights_prefix: str | None = None,
    strict: bool = True,
    *,
    image_size: int,
) -> nn.Module:
    """Return a timm model without its classifier.

    Args:
        name: The model's name in timm, such as `resnet18.a1_in1k`, `hf-hub:OWNER/NAME` or `local-dir:DIRECTORY`.
        pretrained: Load its published weights.
        weights: Load this local file instead.
        small_stem: Replace a ResNet's stem with a 3x3 convolution that has no stride and no pooling, for 32 px images.
        options: Further keywords for `timm.create_model`.
        mean: The input mean per channel. The default is the weights file's, then the published one.
        std: The input standard deviation per channel, with the same defaults.
        weights_prefix: The key prefix of the backbone in a weights file that has several.
        strict: Reject a weights file that has unexpected keys outside the head, or lacks buffers.
    """
    normalization: dict[str, Any] = {}
    resolved_options: dict[str, Any] = {}
    if is_repository(name):
        repository = read_repository_config(name)
        if pretrained and weights is None:
            weights = str(fetch_repository_weights(name))
        resolved_options = resolve_architecture(repository, options)
        name = resolved_options["name"]
        options = resolved_options["options"]
        normalization = repository.pretrained_cfg if weights is not None else {}
    if ":" in name or not timm.is_model(name.split(".")[0]):
        remedy = "A repository is named hf-hub:OWNER/NAME or local-dir:DIRECTORY."
        raise make_unknown_name_error("timm model", name.split(".")[0], timm.list_models(), remedy)
    if weights is not None and not Path(weights).is_file():
        raise SawtkError(f"The backbone's weights file {weights} does not exist. Check the path.")
    weights_file = read_weights_file(Path(weights)) if weights is not None else None
    model_kwargs: dict[str, Any] = {"num_classes": 0, **(options or {})}
    try:
        if has_fixed_input_size(name):
            model_kwargs.setdefault("img_size", image_size)
        if weights_file is None:
            model: Any = timm.create_model(name, pretrained=pretrained, **model_kwargs)
        else:
            model = create_model_from_file(name, model_kwargs, weights_file, weights_prefix, strict)
    except SawtkError:
        raise
    except Exception as error:  # timm propagates the exceptions of torch, safetensors and the hub client.
        needs_download = pretrained and weights_file is None
        remedy = "Without a network, give a local file as the backbone's weights." if needs_download else ""
        raise SawtkError(f"timm could not build {name}: {summarize_error(error)} {remedy}".strip()) from error
    if small_stem:
        if type(model) is not timm.models.ResNet:
            raise SawtkError(f"small_stem=True requires a ResNet, but the backbone is {name}. Remove the option.")
        _replace_stem(model)
    overrides = {key: value for key, value in {"mean": mean, "std": std}.items() if value is not None}
    if pretrained or weights_file or overrides:
        published_normalization = vars(model)["pretrained_cfg"] | normalization
        model.normalization = _merge_normalization(
            published_normalization, weights_file.normalization if weights_file else {}, overrides
        )
    model.resolved_options = resolved_options
    return model


def _replace_stem(resnet: Any) -> None:
    resnet.conv1 = nn.Conv2d(3, resnet.bn1.num_features, 3, padding=1, bias=False)
    resnet.maxpool = nn.Identity()


def _merge_normalization(*sources: Mapping[str, Any]) -> tuple[list[float], list[float]]:
    """Return `mean` and `std` for pixels from 0 to 1, each from the last source that has it.

    A source with a value above 1 refers to pixels from 0 to 255, as OpenMMLab's configs do.
    """
    merged: dict[str, list[float]] = {}
    for source in sources:
        values = {key: _parse_channel_values(key, source[key]) for key in ("mean", "std") if key in source}
        scale = 255 if any(value.max() > 1 for value in values.values()) else 1
        merged |= {key: (value / scale).tolist() for key, value in values.items()}
    return merged["mean"], merged["std"]


def _parse_channel_values(key: str, value: Any) -> torch.Tensor:
    try:
        values = torch.as_tensor(value, dtype=torch.float64).flatten().expand(3)
        if values.isfinite().all() and (key == "mean" or (values > 0).all()):
            return values
    except (TypeError, ValueError, RuntimeError):
        pass
    expected = "one or three positive numbers" if key == "std" else "one or three numbers"
    actual = " ".join(repr(value).split())[:80]
    raise SawtkError(f"The backbone's {key} is {actual}, expected {expected}. Set model.backbone.{key}.")
