"""Produces the training batches of one stage."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sawtk import collectives
from sawtk.datasets.dataset import BatchSize, Split
from sawtk.datasets.samplers import sample_balanced, sample_shuffled
from sawtk.errors import SawtkError
from sawtk.randomness import SampleRNG, derive_seed
from sawtk.structures import Augmentation, Batch, View
from sawtk.transforms.image_subset import copy_to_device

# Input values per stream and chunk, by device type. A small chunk fits a CPU's cache, and a large one
# reduces the number of kernel launches on a GPU.
CHUNK_VALUES = {"cpu": 2**21, "cuda": 2**25}
MAX_CHUNK_STEPS = 128


class Stream(NamedTuple):
    """An infinite sequence of images sampled from `split`."""

    split: Split
    batch_size: int
    """The number of images per step, summed over all processes."""
    target_key: str
    """The batch key for the `targets` of the sampled images."""
    targets: np.ndarray
    """One value per image of `split`."""
    is_class_balanced: bool = False

    def sample_indices(self, seed: int, positions: np.ndarray) -> np.ndarray:
        """Return the index into `split` at each of the ascending stream `positions`."""
        if self.is_class_balanced:
            return sample_balanced(seed, self.split.labels, positions)
        return sample_shuffled(seed, len(self.split), positions)


def build_streams(labeled: Split, pool: Split, batch_size: BatchSize) -> dict[str, Stream]:
    """Return the stream for each value of `View.stream`."""
    pool_indices = np.arange(len(pool))
    return {
        "labeled": Stream(labeled, batch_size.labeled, "labels", labeled.labels),
        "balanced": Stream(labeled, batch_size.labeled, "balanced_labels", labeled.labels, is_class_balanced=True),
        "unlabeled": Stream(pool, batch_size.unlabeled, "indices", pool_indices),
        "other": Stream(pool, batch_size.labeled, "other_indices", pool_indices),
    }


class BatchLoader:
    """Loads batches in chunks of `chunk_steps` steps. `get_batch(step)` is a pure function of `seed` and `step`.

    Stream positions and random numbers are those of the global batch, of which each process loads its slice.

    Args:
        views: The views that each batch holds, by name.
        streams: The streams that `views` refer to, by name.
        load_inputs: Returns the inputs `[N, ...]` on `device` for N rows, an augmentation and a generator.
        values_per_input: The number of elements in one input, which determines `chunk_steps`.
    """

    def __init__(
        self,
        seed: int,
        views: Mapping[str, View],
        streams: Mapping[str, Stream],
        load_inputs: Callable[[np.ndarray, Augmentation, SampleRNG], Tensor],
        values_per_input: int,
        device: torch.device,
    ) -> None:
        self._seed = seed
        self._views = views
        self._streams = {view.stream: streams[view.stream] for view in views.values()}
        self._load_inputs = load_inputs
        self._device = device
        world_size = collectives.get_world_size()
        for name, stream in self._streams.items():
            if stream.batch_size % world_size:
                raise SawtkError(
                    f"The {name} batch size is {stream.batch_size}, expected a multiple of the {world_size} processes. "
                    "Change data.batch_size or the number of processes."
                )
        values_per_step = max(stream.batch_size for stream in streams.values()) // world_size * values_per_input
        self.chunk_steps = min(max(CHUNK_VALUES[device.type] // values_per_step, 1), MAX_CHUNK_STEPS)
        self._chunk_index: int | None = None
        self._chunk: Batch = {}

    def get_batch(self, step: int) -> Batch:
        chunk_index, offset = divmod(step, self.chunk_steps)
        if chunk_index != self._chunk_index:
            self._chunk = self._load_chunk(np.arange(self.chunk_steps) + chunk_index * self.chunk_steps)
            self._chunk_index = chunk_index
        return {name: batches[offset] for name, batches in self._chunk.items()}

    def _load_chunk(self, steps: np.ndarray) -> Batch:
        """Return the batches of `steps`, stacked along a new first dimension."""
        chunk = {}
        for stream_name, stream in self._streams.items():
            offsets = np.arange(stream.batch_size).reshape(collectives.get_world_size(), -1)[collectives.get_rank()]
            positions = (steps[:, None] * stream.batch_size + offsets).ravel()
            indices = stream.sample_indices(derive_seed(self._seed, stream_name), positions)
            chunk[stream.target_key] = copy_to_device(stream.targets[indices], self._device)
            for view_name, view in self._views.items():
                if view.stream == stream_name:
                    rng = SampleRNG(derive_seed(self._seed, "view", view_name), positions)
                    chunk[view_name] = self._load_inputs(stream.split.rows[indices], view.augmentation, rng)
        return {name: values.unflatten(0, (len(steps), -1)) for name, values in chunk.items()}
