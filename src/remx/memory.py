"""Memory for arrays. Large blocks are reused: touching fresh pages costs as much as a kernel."""

import gc
import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from remx.errors import MXNetError

ALIGNMENT = 64
_SMALLEST_POOLED = 1 << 15
_MOST_BLOCKS = 256  # Older blocks are forgotten, and so freed with their last array.
_MOST_IDLE_BYTES = 64 << 20  # What may lie idle while the pool asks the system for more.
_LARGEST_POOLED = 1 << 31


class OutOfMemoryError(MXNetError, MemoryError):
    """An array does not fit in memory."""


class _Block:
    """Arrays hold `memory` as their base, so its reference count tells whether any is left."""

    __slots__ = ("capacity", "idle_count", "memory", "offset")

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        make = np.empty if capacity <= _LARGEST_POOLED else np.zeros  # See `fill_new`.
        self.memory = make(capacity + ALIGNMENT, np.uint8)
        self.offset = -self.memory.ctypes.data % ALIGNMENT
        self.idle_count = sys.getrefcount(self.memory)

    def is_idle(self) -> bool:
        return sys.getrefcount(self.memory) == self.idle_count


class _Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.by_capacity: dict[int, list[_Block]] = {}
        self.by_age: dict[_Block, None] = {}

    def take(self, capacity: int) -> _Block:
        for block in reversed(self.by_capacity.get(capacity, ())):
            if block.is_idle():
                return block
        self._trim(capacity)
        block = _Block(capacity)
        if capacity <= _LARGEST_POOLED:
            self.by_capacity.setdefault(capacity, []).append(block)
            self.by_age[block] = None
        return block

    def _trim(self, wanted: int) -> None:
        """Before growing, give back as much idle memory as is wanted, beyond an allowance."""
        idle = [block for block in self.by_age if block.is_idle()]
        excess = sum(block.capacity for block in idle) - _MOST_IDLE_BYTES
        for block in idle:
            if excess <= 0 or wanted <= 0:
                break
            excess, wanted = excess - block.capacity, wanted - block.capacity
            self._forget(block)
        if len(self.by_age) >= _MOST_BLOCKS:
            self._forget(next(iter(self.by_age)))

    def _forget(self, block: _Block) -> None:
        del self.by_age[block]
        self.by_capacity[block.capacity].remove(block)


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Pool.__init__(_pool))


def allocate(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An uninitialised C-contiguous array."""
    size = math.prod(shape) * dtype.itemsize
    if size < _SMALLEST_POOLED:
        return np.empty(shape, dtype)
    step = 1 << (size.bit_length() - 4)  # Eight capacities to each doubling.
    with _pool.lock:
        try:
            block = _pool.take(-(-size // step) * step)
        except MemoryError, ValueError:
            raise OutOfMemoryError(
                f"no memory for an array of shape {shape} and dtype {dtype} ({size:,} bytes)"
            ) from None
        return np.ndarray(shape, dtype, block.memory, block.offset)


def fill_new(array: np.ndarray, value: int) -> None:
    """Fill what `allocate` has just given. The pages of huge zeros stay untouched until used."""
    if value or array.nbytes <= _LARGEST_POOLED or type(array) is not np.ndarray:
        array.fill(value)


def allocate_aligned(size: int) -> np.ndarray:
    """At least `size` bytes that start on a cache line."""
    return allocate((max(size, _SMALLEST_POOLED),), np.dtype(np.uint8))


def release_idle() -> None:
    """Give every unused block back to the system."""
    with _pool.lock:
        _pool.by_capacity.clear()
        _pool.by_age.clear()


@contextmanager
def collection_paused() -> Iterator[None]:
    """For building many objects that last: Python's collector would walk them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
