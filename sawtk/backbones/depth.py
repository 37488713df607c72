"""Groups a backbone's parameters and buffers by depth."""

from typing import Any

from timm.models._manipulate import group_with_matcher  # The public wrappers of this function omit buffers.
from torch import Tensor, nn

_UNMATCHED_NAME = "\0"


def group_tensors_by_depth(backbone: nn.Module, coarse: bool = False) -> list[dict[str, Tensor]]:
    """Return the state dict's tensors in groups, from the input to the output: the stem, then one group per block.

    With `coarse`, there is one group per stage. A group without a weight matrix, such as a final normalization
    layer, is merged into its predecessor.
    """
    state = backbone.state_dict(keep_vars=True)
    tensors = {name: tensor for name, tensor in state.items() if isinstance(tensor, Tensor)}
    groups: list[dict[str, Tensor]] = []
    for names in _group_names(backbone, coarse, len(list(backbone.parameters()))):
        group = {name: tensors[name] for name in names if name in tensors}
        if not groups or (_has_matrix(group) and _has_matrix(groups[-1])):
            groups.append(group)
        else:
            groups[-1] |= group
    return groups


def _has_matrix(group: dict[str, Tensor]) -> bool:
    return any(isinstance(tensor, nn.Parameter) and tensor.ndim > 1 for tensor in group.values())


def _group_names(module: nn.Module, coarse: bool, backbone_parameter_count: int) -> list[list[str]]:
    """Use the module's `group_matcher`, or else make one group per child, and split the children that hold blocks."""
    names = list(module.state_dict(keep_vars=True))
    matched_groups = _apply_matcher(names, _get_matcher(module, coarse))
    if len(matched_groups) > 1:
        return matched_groups
    groups = [[name for name in names if "." not in name]]
    for child_name, child in module.named_children():
        is_trunk = 2 * len(list(child.parameters())) > backbone_parameter_count
        if is_trunk or (not coarse and _is_block_sequence(child)):
            child_groups = _group_names(child, coarse, backbone_parameter_count)
        else:
            child_groups = [list(child.state_dict(keep_vars=True))]
        child_groups = [[f"{child_name}.{name}" for name in group] for group in child_groups]
        if len(groups) == 1 and child_groups:  # The module's own tensors, such as a class token, belong to its stem.
            groups = [[], groups[0] + child_groups[0], *child_groups[1:]]
        else:
            groups += child_groups
    return [group for group in groups if group]


def _is_block_sequence(module: nn.Module) -> bool:
    return isinstance(module, nn.Sequential | nn.ModuleList) and len(set(map(type, module))) == 1


def _get_matcher(module: Any, coarse: bool) -> Any:
    """Return the module's matcher or, if it has none for this value of `coarse`, one that matches no name."""
    try:
        return module.group_matcher(coarse=coarse) if hasattr(module, "group_matcher") else {}
    except (AssertionError, NotImplementedError):  # timm's RDNet asserts that `coarse` is False.
        return {}


def _apply_matcher(names: list[str], matcher: Any) -> list[list[str]]:
    """Group `names` with timm's matcher. A name that matches no pattern gets the depth of the preceding name.

    timm would put it in a last group, even if it is an embedding that is applied before the first block.
    """
    queried_names = names if callable(matcher) else [*names, _UNMATCHED_NAME]
    depths = group_with_matcher(((name, None) for name in queried_names), matcher, reverse=True)
    groups: dict[int, list[str]] = {}
    depth = 0
    for name in names:
        if depths[name] != depths.get(_UNMATCHED_NAME):
            depth = depths[name]
        groups.setdefault(depth, []).append(name)
    return [groups[depth] for depth in sorted(groups)]
