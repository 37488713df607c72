"""Collective operations. In a single process, each returns its argument."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

_use_process_group = ContextVar("use_process_group", default=True)


@contextlib.contextmanager
def ignore_process_group() -> Iterator[None]:
    """Run the block or decorated function as a single process, even if the caller has initialized a process group."""
    token = _use_process_group.set(False)
    try:
        yield
    finally:
        _use_process_group.reset(token)


def uses_process_group() -> bool:
    return _use_process_group.get()


def get_world_size() -> int:
    return dist.get_world_size() if dist.is_initialized() and uses_process_group() else 1


def get_rank() -> int:
    return dist.get_rank() if dist.is_initialized() and uses_process_group() else 0


def gather(rows: Tensor) -> Tensor:
    """Concatenate `rows` `[N, ...]` of all processes in rank order, which is the global batch's, without gradient."""
    rows = rows.detach()
    if get_world_size() == 1:
        return rows
    rows_by_rank = [rows.new_empty(rows.shape) for _ in range(get_world_size())]
    dist.all_gather(rows_by_rank, rows.contiguous())
    return torch.cat(rows_by_rank)


def all_reduce_sum(value: Tensor) -> Tensor:
    """Return the sum over processes, without gradient."""
    value = value.detach()
    if get_world_size() > 1:
        value = value.clone()
        dist.all_reduce(value)
    return value


def all_reduce_mean(value: Tensor) -> Tensor:
    """Return the mean over processes, without gradient."""
    return all_reduce_sum(value) / get_world_size() if get_world_size() > 1 else value.detach()


def all_reduce_any(flag: bool) -> bool:
    """Return whether `flag` is True in any process. It reduces a CPU tensor, so it does not synchronize with a GPU."""
    return bool(all_reduce_sum(torch.tensor(int(flag)))) if get_world_size() > 1 else flag


def broadcast_object(value: Any) -> Any:
    """Return rank 0's `value`."""
    objects = [value]
    if get_world_size() > 1:
        dist.broadcast_object_list(objects, device=torch.device("cpu"))
    return objects[0]


@contextlib.contextmanager
def run_rank_zero_first() -> Iterator[None]:
    """Make the other ranks wait until rank 0 has finished the block, so that only rank 0 downloads files."""
    if get_rank() > 0:
        all_reduce_any(False)
    yield
    if get_rank() == 0:
        all_reduce_any(False)
