"""Compiles an encoder's training passes."""

import logging
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config as aot_config

from sawtk.errors import summarize_error
from sawtk.models import Encoder

MIN_STEPS_TO_COMPILE = 20_000
"""Compiling takes about a minute, and saves at most a few milliseconds per step."""


def compile_for_training(encoder: Encoder, logger: logging.Logger, backend: Any = "inductor") -> None:
    """Compile the encoder's forward pass for train mode, where shapes are fixed. Eval mode stays eager.

    The state dict is unchanged. If compilation fails, a warning is logged and the encoder runs eagerly.
    """
    if "forward" in vars(encoder):
        return
    eager_forward = encoder.forward
    compiled_forward = torch.compile(eager_forward, dynamic=False, backend=backend)

    def forward(inputs: Tensor) -> Tensor:
        nonlocal compiled_forward
        try:
            if not encoder.training:
                return eager_forward(inputs)
            # The backward pass is compiled now, so that its errors are caught here too.
            with aot_config.patch(force_non_lazy_backward_lowering=True):
                return compiled_forward(inputs)
        except torch._dynamo.exc.TorchDynamoException as error:
            logger.warning(f"The backbone runs uncompiled: {summarize_error(error)}")
            compiled_forward = eager_forward
            return eager_forward(inputs)

    encoder.forward = forward  # type: ignore[assignment]
