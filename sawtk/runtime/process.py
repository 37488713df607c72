"""Sets process-wide state, which only an entry point that trains or owns its process may change."""

import atexit
import ctypes
import dataclasses
import datetime
import os
import platform

import cv2
import torch
import torch.distributed as dist

from sawtk import collectives
from sawtk.config.schema import EnvOptions
from sawtk.errors import SawtkError
from sawtk.runtime.device import DeviceConfig, select_device_config

# Parameters of glibc's `mallopt`.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def setup_process(options: EnvOptions | None = None) -> DeviceConfig:
    """Select the device, and set the thread counts, the allocator, cuDNN and the current CUDA device for it.

    Outside `collectives.ignore_process_group`, it also joins the process group that torchrun's variables describe.
    """
    options = options or EnvOptions()
    is_distributed = collectives.uses_process_group() and int(os.environ.get("WORLD_SIZE", 1)) > 1
    if is_distributed and options.device != "cpu" and torch.cuda.is_available():
        local_rank = int(os.environ.get("LOCAL_RANK", 0))
        gpu_count = torch.cuda.device_count()
        if local_rank >= gpu_count:
            raise SawtkError(
                f"LOCAL_RANK is {local_rank}, but {gpu_count} GPUs are visible. Start one process per GPU."
            )
        options = dataclasses.replace(options, device="cuda")  # A single rank must not fall back to the CPU.
    device_config = select_device_config(options)
    if options.threads:
        torch.set_num_threads(options.threads)
    cv2.setNumThreads(torch.get_num_threads())
    if options.fast:
        _retain_freed_memory()
    if device_config.device.type == "cuda":
        torch.cuda.set_device(device_config.device)
        torch.backends.cudnn.benchmark = options.fast
    if is_distributed and not dist.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if device_config.device.type == "cuda" else "gloo"
        # The timeout allows rank 0 to download a dataset. A terminated peer is detected immediately.
        dist.init_process_group(backend, timeout=datetime.timedelta(hours=2))
        atexit.register(_destroy_process_group)
    return device_config


def use_single_malloc_arena() -> None:
    """Make threads reuse each other's freed memory. By default, glibc retains each thread's peak separately."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def _destroy_process_group() -> None:
    if dist.is_initialized():
        dist.destroy_process_group()


def _retain_freed_memory() -> None:
    """Make glibc reuse large blocks. By default it maps each one again, which causes page faults in every step."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 2**30)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
