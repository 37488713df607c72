"""The training step, which is the same function of tensors on every device."""

import warnings

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from sawtk import collectives
from sawtk.algorithms import Algorithm
from sawtk.config.schema import OptimOptions
from sawtk.engine.optimizers import build_optimizer
from sawtk.structures import Batch


def _wrap_in_ddp(algorithm: Algorithm) -> nn.Module:
    """Wrap `algorithm` in DDP with `find_unused_parameters`, so that a stage may leave parameters unused.

    That option also fixes the order of the gradient buckets, without which a resumed run would sum in another order.
    DDP warns if it finds no unused parameter, so the wrapper has one.
    """
    wrapper = nn.Sequential(algorithm)
    wrapper.unused_parameter = nn.Parameter(algorithm.progress.new_zeros(1))
    # Later versions of PyTorch deprecate `broadcast_buffers`, but 2.11 has no replacement.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        return DistributedDataParallel(wrapper, broadcast_buffers=False, find_unused_parameters=True)


class TrainStep:
    """The forward pass, backward pass, optimizer step and EMA update of one stage, without host synchronization."""

    def __init__(self, algorithm: Algorithm, options: OptimOptions) -> None:
        self.algorithm = algorithm
        self.max_grad_norm = options.clip_grad_norm
        encoder = algorithm.network.encoder
        self.optimizer = build_optimizer(algorithm, encoder.backbone, options, encoder.adapter)
        self.ema_pairs = algorithm.ema.get_tensor_pairs(algorithm.network)
        self.loss_module: nn.Module = algorithm
        self.running_stats = []
        if collectives.get_world_size() > 1:
            self.loss_module = _wrap_in_ddp(algorithm)
            norms = [module for module in algorithm.network.modules() if getattr(module, "track_running_stats", False)]
            norms = [norm for norm in norms if norm.training]  # Averaging would round constant statistics.
            self.running_stats = [buffer for norm in norms for buffer in norm.buffers() if buffer.is_floating_point()]

    def set_schedule(self, progress: float, lr_factor: float, seed: int) -> None:
        """Write the next step's values in place into the tensors and the random generator that the step reads."""
        self.algorithm.progress.fill_(progress)
        for group in self.optimizer.param_groups:
            group["lr"].fill_(group["initial_lr"] * lr_factor)
        self.seed = seed
        self.seed_generator()

    def seed_generator(self) -> None:
        """Reset the device's default random generator to the seed of the current step."""
        gpu_index = self.algorithm.progress.device.index
        generator = torch.default_generator if gpu_index is None else torch.cuda.default_generators[gpu_index]
        generator.manual_seed(self.seed)

    def __call__(self, batch: Batch) -> None:
        self.optimizer.zero_grad()
        self.loss_module(batch).backward()
        if self.max_grad_norm is not None:
            nn.utils.clip_grad_norm_(self.algorithm.parameters(), self.max_grad_norm)
        with self.algorithm.network.encoder.use_precision():  # Autocast applies to Muon's matrix products.
            self.optimizer.step()
        if self.running_stats:
            self._average_running_stats()
        self.algorithm.ema.update(*self.ema_pairs)

    def _average_running_stats(self) -> None:
        """Average BatchNorm's running statistics over the processes, so that a checkpoint is valid after any step."""
        means = collectives.all_reduce_mean(torch.cat(self.running_stats))
        torch._foreach_copy_(self.running_stats, means.split([len(buffer) for buffer in self.running_stats]))
