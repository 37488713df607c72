import timm
import torch

import sawtk.backbones  # noqa: F401 (registers wrn_28_2)


def test_wrn_28_2_has_published_parameter_count():
    assert sum(parameter.numel() for parameter in timm.create_model("wrn_28_2").parameters()) == 1_467_610


def test_wrn_returns_logits_of_ten_classes_by_default():
    assert timm.create_model("wrn_28_2")(torch.zeros(2, 3, 32, 32)).shape == (2, 10)
