"""How many threads to use, and sharing out library calls that release the GIL."""

import os
from collections.abc import Callable, Sequence
from functools import cache

_MOST_THREADS = 256


@cache
def thread_count() -> int:
    """OMP_NUM_THREADS, or the cores allowed. Plans depend on it, so a fork inherits it."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return min(int(asked), _MOST_THREADS)
    return min(os.process_cpu_count() or 1, _MOST_THREADS)


def in_parallel[T, R](function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Starts threads of its own, so each item should take a millisecond or more."""
    if len(items) < 2 or thread_count() == 1:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(thread_count()) as threads:
        return list(threads.map(function, items))
