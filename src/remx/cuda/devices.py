"""The GPUs of this machine. Nothing of CUDA is loaded until one is asked for."""

import os
import threading
from functools import cache
from typing import TYPE_CHECKING, Any

from remx.errors import MXNetError

if TYPE_CHECKING:
    from remx.cuda.driver import Gpu

opened: dict[int, Gpu] = {}  # While this is empty, all arrays are on the host.
INSTALL = "install the CUDA extra with `pip install 'remx[cuda]'`"
_lock = threading.Lock()
_inherited: list[Gpu] = []


@cache
def _census() -> tuple[int, str]:
    """How many there are and, if none, why."""
    try:
        import cupy
    except ImportError:
        return 0, INSTALL
    try:
        return cupy.cuda.runtime.getDeviceCount(), ""
    except cupy.cuda.runtime.CUDARuntimeError as error:
        return 0, f"install an NVIDIA GPU with a driver for CUDA 13 ({error})"


def count() -> int:
    return _census()[0]


def gpu(number: int) -> Gpu:
    if number not in opened:
        if _inherited:
            raise MXNetError(
                f"gpu({number}) cannot be used in a process that was forked after CUDA started; "
                "work on mx.cpu() here, or start processes with multiprocessing's 'spawn' method"
            )
        present, remedy = _census()
        if not 0 <= number < present:
            reason = remedy or f"this machine has {present}, numbered from 0"
            raise MXNetError(f"gpu({number}) cannot be used: {reason}")
        from remx.cuda.driver import Gpu

        with _lock:
            if number not in opened:
                opened[number] = Gpu(number)
    return opened[number]


def gpu_of(context: Any) -> Gpu | None:
    """The GPU that an array's `_device` names by its attribute `_gpu`, if it does."""
    number = getattr(context, "_gpu", None)
    return None if number is None else opened.get(number) or gpu(number)


def _after_fork() -> None:
    """A child must neither use nor free what its parent has on a GPU."""
    for inherited in opened.values():
        inherited.abandon()
        _inherited.append(inherited)
    opened.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
