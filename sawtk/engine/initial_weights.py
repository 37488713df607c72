"""Implements `load_from`: a new run starts from the model in another run's checkpoint."""

from typing import Any

from torch import Tensor

from sawtk.algorithms import Algorithm
from sawtk.checkpoints.format import load_weights, read_checkpoint
from sawtk.checkpoints.packing import get_encoder_state
from sawtk.errors import SawtkError

_HEAD_PREFIX = "ema.network.heads."


def load_initial_weights(algorithm: Algorithm, path: str) -> None:
    """Copy the checkpoint's EMA encoder and heads into the algorithm's live and EMA networks.

    The heads exclude the test-time offset, which the new run's balancers add. A classification head that the checkpoint
    lacks is initialized from its test head, and so is `main` if the new run has no head with the test head's name.
    The checkpoint's adapter is merged, and the new run's adapter keeps its initialization.
    """
    checkpoint = read_checkpoint(path)
    if checkpoint["classes"] != list(algorithm.info.classes):
        raise SawtkError(
            f"load_from={path!r} is for other classes: it has {checkpoint['classes'][:10]}, "
            f"and the data has {list(algorithm.info.classes[:10])}. Remove load_from."
        )
    head_states = _extract_head_states(checkpoint)
    test_head_weight = checkpoint["classifier"]["state"]["weight"]
    test_head_name = next(name for name, state in head_states.items() if state["weight"].equal(test_head_weight))
    if test_head_name not in algorithm.network.heads:
        head_states["main"] = head_states[test_head_name]
    for network in (algorithm.network, algorithm.ema.network):
        load_weights(network.encoder, network.encoder.get_adapter_state() | get_encoder_state(checkpoint), path)
        for name, head in network.heads.items():
            if name in head_states or head.out_features == len(test_head_weight):
                load_weights(head, head_states.get(name, head_states[test_head_name]), path)
    restore_feature_normalization(algorithm, checkpoint)


def restore_feature_normalization(algorithm: Algorithm, checkpoint: dict[str, Any]) -> None:
    """L2-normalize the features if the checkpoint's encoder did, whether or not this run freezes the backbone."""
    for network in (algorithm.network, algorithm.ema.network):
        network.encoder.normalize_features = checkpoint["classifier"]["frozen"]


def _extract_head_states(checkpoint: dict[str, Any]) -> dict[str, dict[str, Tensor]]:
    head_states: dict[str, dict[str, Tensor]] = {}
    for key, tensor in checkpoint["algorithm"].items():
        if key.startswith(_HEAD_PREFIX):
            name, parameter_name = key.removeprefix(_HEAD_PREFIX).split(".")
            head_states.setdefault(name, {})[parameter_name] = tensor
    return head_states
