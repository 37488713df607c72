"""Adds low-rank updates to the weights of linear and `nn.MultiheadAttention` layers, and merges them.

An adapted layer keeps the constant weight under its original state-dict key, but the attribute of that name returns
the updated weight. So a parent that reads the attribute instead of calling the layer gets the update too.
"""

import functools
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


class LowRankUpdate(nn.Module):
    """The update `scale * up @ down` of `weight` `[O, I]`. `up` `[O, rank]` starts at 0, and `down` is `[rank, I]`."""

    def __init__(self, weight: Tensor, rank: int, scale: float) -> None:
        super().__init__()
        out_features, in_features = weight.shape
        bound = in_features**-0.5
        self.scale = scale
        self.down = nn.Parameter(weight.new_empty(rank, in_features).uniform_(-bound, bound))
        self.up = nn.Parameter(weight.new_zeros(out_features, rank))

    def forward(self, inputs: Tensor) -> Tensor:
        return F.linear(F.linear(inputs, self.down) * self.scale, self.up)


def list_weight_names(layer: nn.Module) -> tuple[str, ...]:
    """Return the names of the layer's own weight matrices. A layer of an unsupported type has none."""
    if isinstance(layer, nn.MultiheadAttention):
        is_packed = layer.in_proj_weight is not None
        return ("in_proj_weight",) if is_packed else ("q_proj_weight", "k_proj_weight", "v_proj_weight")
    return ("weight",) if isinstance(layer, nn.Linear) else ()


def add_updates(layer: nn.Module, rank: int, scale: float) -> None:
    """Add a trainable update to each of the layer's weight matrices, in place."""
    weight_names = list_weight_names(layer)
    layer.lora = nn.ModuleDict({name: LowRankUpdate(getattr(layer, name), rank, scale) for name in weight_names})
    layer.__class__ = _create_adapted_class(type(layer), weight_names)  # type: ignore[arg-type]


@torch.no_grad()
def merge_updates(layer: Any) -> None:
    """Restore the class of an adapted layer, with new parameters that hold the updated weights."""
    updated_weights = {name: getattr(layer, name) for name in layer.lora}
    layer.__class__ = type(layer).__base__
    del layer.lora
    for name, weight in updated_weights.items():
        setattr(layer, name, nn.Parameter(weight, requires_grad=False))


@functools.cache
def _create_adapted_class(layer_class: type[nn.Module], weight_names: tuple[str, ...]) -> type[nn.Module]:
    members: dict[str, Any] = {name: _create_weight_property(name) for name in weight_names}
    # Any other `forward` reads the updated weight, whose gradient is as large as the weight.
    if layer_class.forward is nn.Linear.forward:
        members["forward"] = _forward_linear
    elif layer_class.forward is nn.MultiheadAttention.forward and weight_names == ("in_proj_weight",):
        members["forward"] = _forward_attention
    return type(f"LoRA{layer_class.__name__}", (layer_class,), members)


def _create_weight_property(name: str) -> property:
    def compute_updated_weight(layer: Any) -> Tensor:
        update = layer.lora[name]
        return layer._parameters[name] + (update.scale * update.up) @ update.down

    return property(compute_updated_weight)


def _project_inputs(layer: Any, weight_name: str, inputs: Tensor, bias: Tensor | None) -> Tensor:
    """Apply the constant weight and its update separately, so that only the two factors get gradients."""
    return F.linear(inputs, layer._parameters[weight_name], bias) + layer.lora[weight_name](inputs)


def _forward_linear(layer: Any, input: Tensor) -> Tensor:  # The parameter has PyTorch's name, for keyword calls.
    return _project_inputs(layer, "weight", input, layer.bias)


def _forward_attention(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any
) -> tuple[Tensor, Tensor | None]:
    """Compute unmasked self-attention with `_project_inputs`. Other calls run PyTorch's code on updated weights."""
    is_self_attention = query is key and key is value and query.ndim == 3
    has_mask = options.get("attn_mask") is not None or options.get("key_padding_mask") is not None
    has_extra_keys = layer.bias_k is not None or layer.add_zero_attn
    if not is_self_attention or args or has_mask or has_extra_keys or options.get("need_weights", True):
        return nn.MultiheadAttention.forward(layer, query, key, value, *args, **options)
    tokens = query if layer.batch_first else query.transpose(0, 1)
    projections = _project_inputs(layer, "in_proj_weight", tokens, layer.in_proj_bias)
    queries, keys, values = projections.unflatten(2, (3, layer.num_heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
    heads = F.scaled_dot_product_attention(queries, keys, values, dropout_p=layer.dropout if layer.training else 0.0)
    output = layer.out_proj(heads.transpose(1, 2).flatten(2))
    return output if layer.batch_first else output.transpose(0, 1), None
