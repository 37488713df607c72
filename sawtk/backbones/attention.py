"""Finds the attention modules of a backbone, and the transformer blocks that contain them."""

import re

from torch import nn

_HEAD_COUNT_ATTRIBUTES = ("num_heads", "num_attention_heads", "n_heads", "n_head", "nhead", "heads")
# Convolutional networks use the name "attention" for gates, which have no heads, and for a final pooling layer.
_GATE_CLASS_PATTERN = re.compile("Channel|Spatial|Coord|Split")
_POOLING_CLASS_PATTERN = re.compile("AttentionPool(?!First)")


def is_transformer(backbone: nn.Module) -> bool:
    """Return whether `backbone` has attention between tokens. Gates and attention pooling do not count."""
    return any(map(_is_attention, backbone.modules()))


def find_transformer_blocks(backbone: nn.Module) -> list[nn.Module]:
    """Return the blocks in the order of registration. A block is the largest submodule with one attention module.

    If that leaves out the MLP, because several attention modules are its siblings, their parent is the block.
    """
    if _count_attention_modules(backbone) == 0:
        return []
    blocks: list[nn.Module] = []
    for child in backbone.children():
        attention_count = _count_attention_modules(child)
        if attention_count > 1:
            blocks += find_transformer_blocks(child)
        elif attention_count == 1:
            blocks.append(child)
    has_sibling_mlp = any(_has_linear(child) and not is_transformer(child) for child in backbone.children())
    has_only_attention = all(
        _is_attention(block) and not any(map(is_transformer, block.children())) for block in blocks
    )
    return [backbone] if not blocks or (has_sibling_mlp and has_only_attention) else blocks


def _is_attention(module: nn.Module) -> bool:
    class_name = type(module).__name__
    if _POOLING_CLASS_PATTERN.search(class_name):
        return False
    if any(isinstance(getattr(module, name, None), int) for name in _HEAD_COUNT_ATTRIBUTES):
        return True
    return class_name.endswith(("Attention", "HSA")) and not _GATE_CLASS_PATTERN.search(class_name)


def _count_attention_modules(module: nn.Module) -> int:
    """Count only the innermost ones, since a block or a whole model may store the number of heads too."""
    return sum(map(_count_attention_modules, module.children())) or int(_is_attention(module))


def _has_linear(module: nn.Module) -> bool:
    return any(isinstance(submodule, nn.Linear) for submodule in module.modules())
