import pytest
import torch
import toy

from sawtk.errors import SawtkError
from sawtk.models import Encoder, HeadSpec, Network


def build_network(extra_heads, frozen=False):
    return Network(Encoder(dict(type="toy_net"), 8, (0.5,) * 3, (0.25,) * 3, frozen), 3, extra_heads)


def test_head_width_defaults_to_the_number_of_classes():
    network = build_network(["by_name", HeadSpec("by_spec"), HeadSpec("projector", 5)])
    images = torch.from_numpy(toy.make_images([0, 1]))
    output_widths = {name: network(images, name).shape[1] for name in network.heads}
    assert output_widths == {"main": 3, "by_name": 3, "by_spec": 3, "projector": 5}


def test_frozen_encoder_zero_initializes_only_classification_heads():
    network = build_network(["auxiliary", HeadSpec("projector", 5)], frozen=True)
    zero_heads = {name for name, head in network.heads.items() if not (head.weight.any() or head.bias.any())}
    assert zero_heads == {"main", "auxiliary"}


def test_conflicting_declarations_of_a_head_are_rejected():
    with pytest.raises(SawtkError, match=r"heads declares both .*out_features=None.* and .*out_features=5"):
        build_network([HeadSpec("main", 5)])
