"""Inference-only optimizations that precompute, once, what the forward pass would repeat for every batch."""

import copy
import logging

import torch
from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from sawtk.backbones.ensemble import Ensemble, Member
from sawtk.errors import summarize_error
from sawtk.models import Encoder

_logger = logging.getLogger(__name__)
_RELATIVE_TOLERANCE = 2e-3


@torch.no_grad()
def fold_batch_norms(encoder: Encoder) -> None:
    """Fold each BatchNorm layer into the preceding convolution, unless that changes the features.

    The features change if, for example, one convolution is followed by two different BatchNorm layers. A backbone
    that cannot be folded is left unchanged. That affects only its speed, so the reason is logged at the INFO level.
    """
    input_shape = (1, 3, encoder.image_size, encoder.image_size)
    inputs = torch.randn(input_shape, generator=torch.Generator().manual_seed(0)).to(encoder.mean.device)
    for owner in encoder.backbone.members if isinstance(encoder.backbone, Ensemble) else [encoder]:
        if any(type(module) is nn.BatchNorm2d for module in owner.modules()):
            _fold_backbone(owner, inputs)


def _fold_backbone(owner: Encoder | Member, inputs: Tensor) -> None:
    def compute_features() -> Tensor:
        return owner.embed_view(inputs, "none") if isinstance(owner, Member) else owner.backbone(inputs)

    original_backbone = owner.backbone
    try:
        expected_features = compute_features()
        owner.backbone = _build_folded_copy(original_backbone)
        error_norm = (compute_features() - expected_features).norm()
    except Exception as error:  # Tracing runs the backbone's code on proxies, which may raise any exception type.
        owner.backbone = original_backbone
        _logger.info(f"BatchNorm is not folded, as the backbone cannot be traced: {summarize_error(error)}")
        return
    if not error_norm <= _RELATIVE_TOLERANCE * expected_features.norm():
        owner.backbone = original_backbone
        _logger.info(
            f"BatchNorm is not folded, as that changes the features by {error_norm / expected_features.norm():.2g} "
            f"of their norm, expected at most {_RELATIVE_TOLERANCE}."
        )


def _build_folded_copy(backbone: nn.Module) -> nn.Module:
    """Return a copy of the same class, so that methods such as `forward_intermediates` remain available."""
    backbone = copy.deepcopy(backbone)
    modules = dict(backbone.named_modules())

    def is_call(node: fx.Node, module_type: type) -> bool:
        return node.op == "call_module" and type(modules[str(node.target)]) is module_type

    for node in fx.Tracer().trace(backbone).nodes:
        source = next(iter(node.all_input_nodes), node)
        if is_call(node, nn.BatchNorm2d) and is_call(source, nn.Conv2d) and len(source.users) == 1:
            convolution_name = str(source.target)
            if (norm := modules[node.target]).track_running_stats:
                backbone.set_submodule(convolution_name, fuse_conv_bn_eval(modules[convolution_name], norm))
                backbone.set_submodule(node.target, nn.Identity())
    return backbone


def cast_convolutions_to_bfloat16(encoder: Encoder) -> None:
    """Store the convolutions in bfloat16, to which autocast would otherwise round them on each call."""
    for module in encoder.modules():
        if type(module) is nn.Conv2d:
            module.bfloat16()
