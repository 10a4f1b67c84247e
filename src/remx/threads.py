"""How many threads to use, and sharing out library calls that release the GIL."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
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
    """Starts threads of its own, so each item should take a millisecond or more.

    An executor would refuse to work once the main thread has ended.
    """
    pending, results, errors = deque(enumerate(items)), dict[int, R](), list[BaseException]()

    def work() -> None:
        while not errors:
            try:
                number, item = pending.popleft()
            except IndexError:
                return
            try:
                results[number] = function(item)
            except BaseException as error:
                errors.append(error)

    helpers = []
    try:
        with suppress(RuntimeError):  # The system may refuse a thread.
            for _ in range(min(thread_count(), len(items)) - 1):
                helper = threading.Thread(target=work, name="remx")
                helper.start()
                helpers.append(helper)
        work()
    finally:
        pending.clear()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]
    return [results[number] for number in range(len(items))]
