"""Runs a model on the rows of a dataset, for validation, testing, cross-validation and the report alike."""

import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from sawtk import collectives
from sawtk.datasets import Source
from sawtk.evaluation.metrics import compute_scores
from sawtk.structures import Predictions

# Input elements per batch, by device type. The CPU's limit keeps the activations in its cache.
ELEMENTS_PER_BATCH = {"cpu": 2**18, "cuda": 2**23}


def get_batch_size(elements_per_input: int, device: torch.device) -> int:
    return max(ELEMENTS_PER_BATCH[device.type] // elements_per_input, 16)


@torch.no_grad()
def iter_row_outputs(model: nn.Module, source: Source, rows: np.ndarray) -> Generator[Tensor, None, None]:
    """Yield the outputs for the plain views of `rows`, in order. Each process computes one shard.

    `model` is in eval mode until the generator ends or is closed.
    """
    world_size = collectives.get_world_size()
    batch_size = world_size * get_batch_size(source.example_input.numel(), source.device)
    was_training = model.training
    model.eval()
    try:
        for start in range(0, len(rows), batch_size):
            batch = rows[start : start + batch_size]
            # `np.resize` pads a batch with repeated rows, so that all shards have one size.
            shard = np.resize(batch, (world_size, -(-len(batch) // world_size)))[collectives.get_rank()]
            yield collectives.gather(model(source.load_plain_inputs(shard)))[: len(batch)]
    finally:
        if was_training:
            model.train()


def predict_rows(
    model: nn.Module, source: Source, rows: np.ndarray, on_batch: Callable[[Tensor], None] = lambda _: None
) -> Predictions:
    """Return the most likely class of each row and its probability.

    `on_batch` is called with each batch's probabilities `[N, K]`, and may raise to stop the pass.
    """
    labels = torch.empty(len(rows), dtype=torch.long, device=source.device)
    confidence = torch.empty(len(rows), device=source.device)
    start = 0
    with contextlib.closing(iter_row_outputs(model, source, rows)) as batches:
        for logits in batches:
            probs = logits.softmax(1)
            end = start + len(probs)
            confidence[start:end], labels[start:end] = probs.max(1)
            on_batch(probs)
            start = end
    return Predictions(labels, confidence)


def evaluate_split(
    model: nn.Module,
    source: Source,
    metric_configs: Sequence[dict],
    on_batch: Callable[[Tensor], None] = lambda _: None,
) -> dict[str, Any]:
    """Score `model` on `source.splits.val`, with the built-in metrics and those of `metric_configs`."""
    split = source.splits.val
    predicted_labels = predict_rows(model, source, split.rows, on_batch).labels.cpu().numpy()
    return compute_scores(split.labels, predicted_labels, source.info, metric_configs)
