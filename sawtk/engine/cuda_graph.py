"""Replays the whole training step as one CUDA graph."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from sawtk.algorithms import Algorithm
from sawtk.config.schema import OptimOptions
from sawtk.engine.train_step import TrainStep
from sawtk.errors import summarize_error
from sawtk.structures import Batch

WARMUP_STEPS = 3
VERIFIED_STEPS = 3
RELATIVE_TOLERANCE = 0.1
"""The largest distance between a replay's update and the eager update, relative to the norm of the latter.

cuDNN's rounding varies between calls, whereas a stale input or a missing kernel changes the whole update.
"""

StepFunction = Callable[[], None]
TensorGroups = list[list[Tensor]]


class CudaGraphBackend:
    """The CUDA calls of a capture. Eager steps run on the capture stream too, since autograd records streams."""

    def __init__(self) -> None:
        self.stream = torch.cuda.Stream()

    def run_on_stream(self, step_fn: StepFunction) -> None:
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step_fn()
        torch.cuda.current_stream().wait_stream(self.stream)

    @contextlib.contextmanager
    def forbid_host_sync(self) -> Iterator[None]:
        """Raise `RuntimeError` from any operation in this context that synchronizes with the host."""
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # PyTorch warns of a prototype feature.
            torch.cuda.set_sync_debug_mode("error")
        try:
            yield
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()

    def capture_graph(self, step_fn: StepFunction) -> StepFunction:
        """Capture the kernels of `step_fn` without running them, and return the function that replays them."""
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=self.stream):
            step_fn()
        return graph.replay


class CapturedStep(TrainStep):
    """Runs `WARMUP_STEPS` eagerly, captures the next step, and compares `VERIFIED_STEPS` replays with eager steps.

    If the capture fails or a replay differs, the run continues eagerly from the same state.
    """

    def __init__(
        self, algorithm: Algorithm, options: OptimOptions, backend: CudaGraphBackend, logger: logging.Logger
    ) -> None:
        super().__init__(algorithm, options)
        self.backend = backend
        self.logger = logger
        self.call_count = 0
        self.replay_fn: StepFunction | None = None
        self.static_inputs: Batch = {}

    def __call__(self, batch: Batch) -> None:
        self.call_count += 1
        if self.call_count == WARMUP_STEPS + 1:
            self._capture_step(batch)
        if self.replay_fn is None:
            self._run_eager_step(batch)
            return
        for name, tensor in batch.items():
            self.static_inputs[name].copy_(tensor)
        if self.call_count <= WARMUP_STEPS + VERIFIED_STEPS:
            self._verify_replay(self.replay_fn)
        else:
            self.replay_fn()

    def _run_eager_step(self, batch: Batch) -> None:
        self.backend.run_on_stream(lambda: TrainStep.__call__(self, batch))

    def _capture_step(self, batch: Batch) -> None:
        self.static_inputs = {name: tensor.clone() for name, tensor in batch.items()}
        initial_state = self._clone_state()
        try:
            # A host synchronization during a capture can leave CUDA unusable, so a dry run checks for one first.
            with self.backend.forbid_host_sync():
                self._run_eager_step(self.static_inputs)
            self.replay_fn = self.backend.capture_graph(lambda: TrainStep.__call__(self, self.static_inputs))
        except RuntimeError as error:
            self.logger.warning(
                f"The step runs without a CUDA graph, as it cannot be captured: {summarize_error(error)}"
            )
        self._restore_state(initial_state)

    def _verify_replay(self, replay_fn: StepFunction) -> None:
        """Run the replay and the eager step from the same state, compare them, and keep the eager result."""
        initial_state = self._clone_state()
        replay_fn()
        replayed_state = self._clone_state()
        self._restore_state(initial_state)
        self._run_eager_step(self.static_inputs)
        is_within_tolerance = all(
            _compute_distance(replayed_tensors, eager_tensors)
            <= RELATIVE_TOLERANCE * _compute_distance(initial_tensors, eager_tensors)
            for initial_tensors, replayed_tensors, eager_tensors in zip(
                initial_state, replayed_state, self._get_state(), strict=True
            )
        )
        if not is_within_tolerance:
            self.replay_fn = None
            self.logger.warning("The step runs without a CUDA graph, as a replay differed from the eager step.")
        elif self.call_count == WARMUP_STEPS + VERIFIED_STEPS:
            self.logger.info(f"The step is replayed as a CUDA graph; {VERIFIED_STEPS} replays matched eager steps.")

    def _get_state(self) -> TensorGroups:
        """Return the parameters, the buffers and the optimizer state. Each group is compared separately."""
        optimizer_tensors = [tensor for state in self.optimizer.state.values() for tensor in state.values()]
        return [list(self.algorithm.parameters()), list(self.algorithm.buffers()), optimizer_tensors]

    def _clone_state(self) -> TensorGroups:
        return [[tensor.detach().clone() for tensor in group] for group in self._get_state()]

    @torch.no_grad()
    def _restore_state(self, saved_state: TensorGroups) -> None:
        for group, saved_group in zip(self._get_state(), saved_state, strict=True):
            for tensor, saved_tensor in zip(group, saved_group, strict=True):
                tensor.copy_(saved_tensor)
        self.seed_generator()


@torch.no_grad()
def _compute_distance(tensors: list[Tensor], references: list[Tensor]) -> float:
    """Return the L2 distance over the floating-point tensors only, since rounding can flip a nearly tied label."""
    pairs = zip(tensors, references, strict=True)
    differences = (tensor - reference for tensor, reference in pairs if tensor.is_floating_point())
    return float(sum(difference.double().square().sum() for difference in differences)) ** 0.5
