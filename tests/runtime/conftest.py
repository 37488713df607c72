from unittest import mock

import pytest
import torch


@pytest.fixture
def process_calls(monkeypatch):
    """Record the calls that change process-wide state, under torchrun's environment variables."""
    calls = []
    for target in (
        "sawtk.runtime.process._retain_freed_memory",
        "cv2.setNumThreads",
        "torch.set_num_threads",
        "torch.cuda.set_device",
        "torch.distributed.init_process_group",
    ):
        monkeypatch.setattr(target, lambda *_, target=target, **__: calls.append(target.split(".")[-1]))
    monkeypatch.setenv("WORLD_SIZE", "2")
    return calls


@pytest.fixture
def mock_cuda(monkeypatch):
    """Mock two GPUs, of which the second is current, and a PyTorch build for CUDA 13."""
    cuda = mock.Mock()
    return_values = dict(
        is_available=True,
        is_initialized=True,
        device_count=2,
        current_device=1,
        get_arch_list=["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
        get_device_capability=(9, 0),
        get_device_name="Mock GPU",
    )
    for name, return_value in return_values.items():
        getattr(cuda, name).return_value = return_value
        monkeypatch.setattr(torch.cuda, name, getattr(cuda, name))
    return cuda
