import pytest
import torch

from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError
from sawtk.runtime.device import has_kernels, select_device_config

ARCHITECTURES = ["sm_75", "sm_80", "sm_90", "sm_120", "compute_120"]


@pytest.mark.parametrize(
    ("is_supported", "fast", "expected"),
    [(True, True, True), (False, True, False), (True, False, False), (False, False, False)],
)
def test_auto_precision_is_bfloat16_only_if_supported_and_fast(monkeypatch, is_supported, fast, expected):
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: is_supported)
    assert select_device_config(EnvOptions("cpu", fast=fast)).use_bfloat16 == expected


def test_auto_device_is_the_current_gpu(mock_cuda):
    assert select_device_config().device == torch.device("cuda", 1)


def test_select_device_config_changes_no_process_state(mock_cuda, process_calls, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    select_device_config()
    assert process_calls == []
    assert not torch.backends.cudnn.benchmark


def test_auto_device_falls_back_to_the_cpu_for_a_gpu_without_kernels(mock_cuda):
    mock_cuda.get_device_capability.return_value = (7, 0)
    with pytest.warns(UserWarning, match=r"Running on the CPU.*capability 7\.0.*cu126"):
        assert select_device_config().device == torch.device("cpu")


def test_requested_gpu_without_kernels_is_rejected(mock_cuda):
    mock_cuda.get_device_capability.return_value = (6, 0)
    with pytest.raises(SawtkError, match=r"no kernels for GPU 1.*cu126"):
        select_device_config(EnvOptions("cuda"))


@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ((7, 0), ARCHITECTURES, False),
        ((8, 9), ARCHITECTURES, True),
        ((13, 0), ARCHITECTURES, True),
        ((12, 0), ["sm_80", "sm_90"], False),
        ((12, 0), ["sm_80", "compute_80"], True),
        ((9, 0), ["sm_90a"], True),
        ((10, 3), ["sm_100a", "compute_100a"], False),
        ((10, 3), ["sm_100f"], True),
        ((12, 0), ["compute_100f"], False),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_has_kernels_follows_the_cuda_compatibility_rules(capability, architectures, expected):
    assert has_kernels(capability, architectures) == expected
