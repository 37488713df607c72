"""Moves a model to its device, and applies the precision and memory format chosen for that device."""

import copy
from typing import TypeVar

import torch
from timm.layers import convert_sync_batchnorm
from torch import nn

from sawtk import collectives
from sawtk.models import Encoder
from sawtk.runtime.device import DeviceConfig
from sawtk.runtime.folding import cast_convolutions_to_bfloat16, fold_batch_norms
from sawtk.runtime.frozen_winograd import use_frozen_winograd
from sawtk.runtime.winograd import use_winograd

Model = TypeVar("Model", bound=nn.Module)


def prepare_model(model: Model, device_config: DeviceConfig) -> Model:
    """Move `model` to the device in place, and set the precision and memory format of each of its encoders."""
    model.to(device_config.device)
    for encoder in _find_encoders(model):
        encoder.low_precision = device_config.use_bfloat16
        if device_config.sync_bn and collectives.get_world_size() > 1:
            encoder.backbone = convert_sync_batchnorm(encoder.backbone)  # PyTorch's drops fused activations.
        if device_config.fast:
            encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if device_config.device.type == "cpu" and not device_config.use_bfloat16:
                use_winograd(encoder)
    return model


def prepare_for_inference(model: Model, device_config: DeviceConfig) -> Model:
    """Return a prepared copy of `model` with folded BatchNorm layers. It can be neither trained nor saved."""
    model = copy.deepcopy(model).eval()
    for encoder in _find_encoders(model) if device_config.fast else ():
        fold_batch_norms(encoder)
        if device_config.use_bfloat16:
            cast_convolutions_to_bfloat16(encoder)
        elif device_config.device.type == "cpu":
            use_frozen_winograd(encoder)
    return prepare_model(model, device_config)


def _find_encoders(model: nn.Module) -> list[Encoder]:
    return [module for module in model.modules() if isinstance(module, Encoder)]
