"""Bounded caches that threads may share."""

from contextlib import suppress
from typing import Any


def remember(cache: dict[Any, Any], key: Any, value: Any, limit: int) -> Any:
    """Store a value in a cache that forgets its oldest entry when it is full."""
    if len(cache) >= limit and key not in cache:
        with suppress(KeyError, RuntimeError, StopIteration):  # Another thread came first.
            del cache[next(iter(cache))]
    cache[key] = value
    return value
