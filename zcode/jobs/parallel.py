"""Working through many files with a bounded number in flight."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from threading import Event
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def as_finished(
    work: Callable[[T], R], items: Iterable[T], jobs: int, stopping: Event | None = None
) -> Iterator[R]:
    """`work(item)` for each item, in the order of finishing. Threads do: codecs and kernels drop the GIL."""
    if jobs == 1:
        yield from map(work, items)
        return
    remaining = iter(items)
    pool = ThreadPoolExecutor(jobs)
    try:
        running = {pool.submit(work, item) for item in itertools.islice(remaining, 2 * jobs)}
        while running:
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            running |= {pool.submit(work, item) for item in itertools.islice(remaining, len(finished))}
            yield from (future.result() for future in finished)
    finally:
        if stopping:
            stopping.set()
        pool.shutdown(cancel_futures=True)
