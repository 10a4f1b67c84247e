"""MXNet's hint on how many operators to schedule together. Here each runs when it is called."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Hint(threading.local):
    size = 0


_hint = _Hint()


def set_bulk_size(size: int) -> int:
    """Set the hint for this thread, and return the previous one."""
    previous, _hint.size = _hint.size, int(size)
    return previous


@contextmanager
def bulk(size: int) -> Iterator[None]:
    """A scope in which the hint is `size`."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
