"""A bounded thread-pool map for work that releases the GIL, such as decoding and hashing."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

from sawtk.errors import SawtkError

Item = TypeVar("Item")
Result = TypeVar("Result")

MAX_THREADS = 8
CHUNK_SIZE = 8


def map_in_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result | SawtkError]:
    """Yield, in order, each item's result or the `SawtkError` that it raised.

    Unlike `Executor.map`, this reads only about two chunks per thread ahead, so memory use is bounded.
    """

    def call_and_catch(item: Item) -> Result | SawtkError:
        try:
            return function(item)
        except SawtkError as error:
            # Return a copy, because the original's traceback holds a reference to the image.
            return SawtkError(str(error))

    thread_count = min(MAX_THREADS, os.cpu_count() or 1)
    item_iterator = iter(items)
    chunks = iter(lambda: list(islice(item_iterator, CHUNK_SIZE)), [])
    tasks = (map(call_and_catch, chunk) for chunk in chunks)
    yield from chain_in_executor(ThreadPoolExecutor(thread_count), tasks, 2 * thread_count)


def chain_in_executor(
    executor: ThreadPoolExecutor, tasks: Iterable[Iterable[Result]], max_pending_count: int
) -> Iterator[Result]:
    """Consume each of the lazy `tasks` in a thread of `executor`, yield their items in order, and shut it down."""
    pending_futures: deque[Future[list[Result]]] = deque()
    try:
        for task in tasks:
            pending_futures.append(executor.submit(list, task))
            if len(pending_futures) > max_pending_count:
                yield from pending_futures.popleft().result()
        while pending_futures:
            yield from pending_futures.popleft().result()
    finally:
        executor.shutdown(cancel_futures=True)
