import pytest
import torch
import toy

from sawtk.config.schema import EnvOptions
from sawtk.runtime.device import select_device_config
from sawtk.runtime.preparation import prepare_model

IMAGES = torch.randint(256, (32, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(0))


@pytest.fixture
def encoder():
    return toy.build_encoder(type="QuickNet", widths=[64]).eval()


def prepare_on_cpu(encoder, precision):
    return prepare_model(encoder, select_device_config(EnvOptions("cpu", precision)))


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-3), ("bfloat16", 0.1)])
def test_prepare_model_changes_the_features_only_by_rounding(encoder, precision, tolerance):
    expected = encoder(IMAGES)
    actual = prepare_on_cpu(encoder, precision)(IMAGES)
    assert actual.dtype == torch.float32
    assert 0 < (actual - expected).norm() / expected.norm() < tolerance


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_prepare_model_preserves_the_state_dict_keys(encoder, precision):
    expected_keys = list(encoder.state_dict())
    assert list(prepare_on_cpu(encoder, precision).state_dict()) == expected_keys
