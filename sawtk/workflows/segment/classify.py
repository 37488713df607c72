"""Classifies the tiles of one slide."""

import functools
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import torch
from tqdm import tqdm

from sawtk.calibration.decision import Decisions, concatenate_decisions
from sawtk.errors import SawtkError
from sawtk.files.threads import MAX_THREADS, chain_in_executor, map_in_threads
from sawtk.inference.evaluator import get_batch_size
from sawtk.inference.predictions_csv import BatchResult
from sawtk.slides.slide import Slide
from sawtk.workflows.segment.tile_model import TileModel


@dataclass(frozen=True)
class TileDecisions:
    """The `decisions` on the readable tiles, whether each box `is_readable`, and an error per unreadable tile."""

    decisions: Decisions
    is_readable: np.ndarray
    errors: list[SawtkError]


def classify_tiles(model: TileModel, slide: Slide, boxes: np.ndarray) -> TileDecisions:
    """Classify the level-0 `boxes` `[N, 4]`. Raise `SawtkError` if none is readable.

    The prior `estimate` is estimated from these tiles.
    """
    # An estimate needs all tiles in one call, and a GPU needs only its reading to be parallel.
    if model.device_config.device.type == "cpu" and model.predictor.prior != "estimate":
        batches = _iter_parallel_batches(model, slide, boxes)
    else:
        batches = _iter_sequential_batches(model, slide, boxes)
    errors: list[SawtkError | None] = []
    decisions = []
    with closing(batches), tqdm(desc=slide.stem, total=len(boxes), unit="tile", leave=False, disable=None) as progress:
        for batch_errors, batch_decisions in batches:
            errors += batch_errors
            decisions.append(batch_decisions)
            progress.update(len(batch_errors))
    if all(errors):
        raise errors[0] if errors and errors[0] else SawtkError(f"{slide.path} has no tile to classify.")
    is_readable = np.array([error is None for error in errors])
    return TileDecisions(concatenate_decisions(decisions), is_readable, list(filter(None, errors)))


def _iter_sequential_batches(model: TileModel, slide: Slide, boxes: np.ndarray) -> Generator[BatchResult, None, None]:
    yield from model.predictor.iter_decisions(map_in_threads(functools.partial(model.read_input, slide), boxes))


def _iter_parallel_batches(model: TileModel, slide: Slide, boxes: np.ndarray) -> Generator[BatchResult, None, None]:
    """Divide PyTorch's threads among workers that each read and classify whole batches, in order.

    Unlike the threads within one operator, the workers never wait for each other, or for a core that is decoding.
    """

    def iter_inputs(batch_boxes: np.ndarray) -> Iterator[np.ndarray | SawtkError]:
        for box in batch_boxes:
            try:
                yield model.read_input(slide, box)
            except SawtkError as error:
                yield SawtkError(str(error))  # The original's traceback holds references to pixels.

    batch_size = get_batch_size(3 * model.predictor.image_size**2, model.device_config.device)
    thread_count = torch.get_num_threads()
    threads_per_worker = -(-thread_count // MAX_THREADS)
    worker_count = thread_count // threads_per_worker
    executor = ThreadPoolExecutor(worker_count, initializer=torch.set_num_threads, initargs=(threads_per_worker,))
    starts = range(0, len(boxes), batch_size)
    tasks = (model.predictor.iter_decisions(iter_inputs(boxes[start : start + batch_size])) for start in starts)
    try:
        yield from chain_in_executor(executor, tasks, 2 * worker_count)
    finally:
        torch.set_num_threads(thread_count)  # The workers also changed the default for new threads.
