"""Work on several columns at once. NumPy lets other threads run while it sorts and counts."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow

Item = TypeVar("Item")
Result = TypeVar("Result")

_MAX_THREADS = 4  # Python's own share of the work leaves little for more
_LEAST_CELLS = 1_000_000  # below this, handing work over costs more than it saves


def in_threads(
    work: Callable[[Item], Result], items: Iterable[Item], *, cells: int
) -> Iterator[Result]:
    """`map`, with few results waiting at a time. `cells` is the size of the table worked on."""
    n_threads = min(pyarrow.cpu_count(), _MAX_THREADS)  # follows OMP_NUM_THREADS
    if n_threads == 1 or cells < _LEAST_CELLS:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(n_threads) as pool:
        started: deque[Future[Result]] = deque()
        for item in items:
            started.append(pool.submit(work, item))
            if len(started) > n_threads:
                yield started.popleft().result()
        yield from (future.result() for future in started)
