"""Selects the device and precision. It changes no process-wide state."""

import os
import re
import warnings
from dataclasses import dataclass

import torch

from sawtk import collectives
from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError


@dataclass(frozen=True)
class DeviceConfig:
    """The device and precision of a process. `fast` and `sync_bn` are those of `EnvOptions`."""

    device: torch.device
    use_bfloat16: bool
    fast: bool
    sync_bn: bool

    def __str__(self) -> str:
        is_gpu = self.device.type == "cuda"
        name = torch.cuda.get_device_name(self.device) if is_gpu else f"CPU, {torch.get_num_threads()} thread(s)"
        precision = "bfloat16" if self.use_bfloat16 else "float32"
        return f"{name}, {precision}, {collectives.get_world_size()} process(es), torch {torch.__version__}"


def select_device_config(options: EnvOptions | None = None) -> DeviceConfig:
    """Resolve the `auto` values of `options` for this machine."""
    options = options or EnvOptions()
    device = _select_device(options.device)
    if options.sync_bn and device.type != "cuda":
        raise SawtkError(f"env_cfg.sync_bn works only on CUDA, but the device is {device}. Remove it.")
    prefers_bfloat16 = options.precision == "auto" and options.fast and _has_native_bfloat16(device)
    return DeviceConfig(device, options.precision == "bfloat16" or prefers_bfloat16, options.fast, options.sync_bn)


def _has_native_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":  # `is_bf16_supported` would query the current device, not this one.
        return bool(torch.version.hip) or torch.cuda.get_device_capability(device) >= (8, 0)
    return torch.cpu._is_avx512_bf16_supported()


def _select_device(requested: str) -> torch.device:
    """Select the GPU with the index LOCAL_RANK, or else the current GPU, or else the CPU."""
    if requested == "cuda" and not torch.cuda.is_available():
        raise SawtkError("env_cfg.device is 'cuda', but no CUDA device is available. Set it to 'auto' or 'cpu'.")
    if requested == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    index = int(os.environ.get("LOCAL_RANK", -1))
    if not 0 <= index < torch.cuda.device_count():
        index = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    capability = torch.cuda.get_device_capability(index)
    architectures = torch.cuda.get_arch_list()
    if has_kernels(capability, architectures):
        return torch.device("cuda", index)
    required_build = "for CUDA 12.6 (cu126)" if capability < (7, 5) else "for a later CUDA version"
    message = (
        f"torch {torch.__version__} has no kernels for GPU {index} ({torch.cuda.get_device_name(index)}, compute "
        f"capability {capability[0]}.{capability[1]}), only for {' '.join(architectures)}. Install a PyTorch build "
        f"{required_build} from https://pytorch.org/get-started/locally/, or set the device to 'cpu'."
    )
    if requested == "cuda":
        raise SawtkError(message)
    warnings.warn(f"Running on the CPU: {message}", stacklevel=1)
    return torch.device("cpu")


def has_kernels(capability: tuple[int, int], architectures: list[str]) -> bool:
    """Return whether a build for `architectures`, as `get_arch_list` names them, runs on a GPU of `capability`.

    A binary (`sm_80`) runs on later minor versions of its major version, and PTX (`compute_80`) on all later versions.
    The suffix `f` restricts code to its major version, and `a` to its exact version. ROCm builds are not checked.
    """
    targets = re.findall(r"(sm|compute)_(\d+)(\d)([af]?)", " ".join(architectures))
    for code_type, major, minor, suffix in targets:
        version = int(major), int(minor)
        is_major_compatible = capability[0] == version[0] or (code_type == "compute" and not suffix)
        if capability == version or (capability > version and is_major_compatible and suffix != "a"):
            return True
    return not targets
