"""The thread pool. Workers are Python threads that stay in native code while there is work."""

import ctypes
import os
import sys
import threading
from contextlib import suppress
from typing import Any

import numpy as np

from remx.cpu import machine_code, scheduler
from remx.cpu.launch import SCRATCH_BYTES, THREAD_NUMBER
from remx.cpu.target import Target
from remx.memory import ALIGNMENT
from remx.threads import thread_count

_PATIENCE = 20_000  # Spins: under a millisecond, which spans the Python between two plans.


def _aligned(size: int) -> tuple[np.ndarray, int]:
    memory = np.zeros(size + 2 * ALIGNMENT, np.uint8)
    start = -memory.ctypes.data % (2 * ALIGNMENT)
    return memory[start : start + size], memory.ctypes.data + start


def _keep_forever(value: object) -> None:
    """A worker may still be in native code while the interpreter shuts down."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))


class _Scratch(threading.local):
    def __init__(self) -> None:
        self.memory, self.address = _aligned(SCRATCH_BYTES)


class Pool:
    def __init__(self, target: Target) -> None:
        self.threads = thread_count()
        self._target, self._scratch = target, _Scratch()
        memory, self._address = _aligned(8 * (scheduler.QUEUES + scheduler.LINE * self.threads))
        control = memory.view(np.int64)
        control[scheduler.THREADS] = self.threads
        if sys.platform == "win32":
            give_way = ctypes.windll.kernel32.SwitchToThread
        else:
            give_way = ctypes.CDLL(None).sched_yield
        control[scheduler.YIELD] = ctypes.cast(give_way, ctypes.c_void_p).value or 0
        runner = machine_code.load(scheduler.Runner(target.is_x86), target)
        self._run = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 5)(runner.address)
        _keep_forever((runner, memory))
        self._parked: list[Any] = []
        self._unstarted = list(range(1, self.threads))
        self._wanted = False

    def run(self, start: int, end: int, arrays: tuple[Any, ...], parallel: bool) -> None:
        """Run the steps between two addresses. Workers are woken only if they are worth it."""
        if parallel:
            self._wanted = True
            if self._parked or self._unstarted:
                self._wake()
        try:
            self._run(start, end, id(arrays), self._address, self._scratch.address)
        finally:
            self._wanted = False

    def _wake(self) -> None:
        # Another caller may empty a list first, and the system may refuse a thread.
        with suppress(IndexError, RuntimeError):
            while self._unstarted:
                worker = machine_code.load(scheduler.Worker(self._target.is_x86), self._target)
                _keep_forever(worker)
                arguments = worker.address, self._unstarted.pop()
                threading.Thread(
                    target=self._work, args=arguments, name="remx", daemon=True
                ).start()
            while self._parked:
                self._parked.pop().release()

    def _work(self, address: int, me: int) -> None:
        work = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)(address)
        self._scratch.memory.view(np.int64)[THREAD_NUMBER] = me
        gate = threading.Lock()
        gate.acquire()
        while True:
            work(self._address, self._scratch.address, me, _PATIENCE)
            self._parked.append(gate)
            if self._wanted:  # A caller came while this thread was neither working nor parked.
                self._wake()
            gate.acquire()


_pools: list[Pool] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pools.clear)


def current_pool(target: Target) -> Pool:
    if not _pools:
        _pools.append(Pool(target))
    return _pools[0]
