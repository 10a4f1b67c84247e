"""Calling routines on NumPy arrays, from an opaque primitive or from anywhere else."""

from collections.abc import Callable
from typing import Any

import numpy as np


class routine:
    """Decorates `body(code, *arguments, **constants)`; see `remx.kernel.routines`.

    A call takes C-contiguous arrays, which the body gets as `Memory`, and ints and floats, which
    it gets as int64 and float64 expressions. Keywords are Python values that the code is
    specialised on. The body runs `tasks` times, on any threads: keep each above some 10
    microseconds, and let results not depend on their order. float16 is for storage: cast it.
    """

    def __init__(self, body: Callable[..., None]) -> None:
        self._body, self.__doc__ = body, body.__doc__
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def __call__(self, *arguments: Any, tasks: int = 1, **constants: Any) -> None:
        kinds: list[Any] = []
        for argument in arguments:
            if type(argument) is np.ndarray:
                assert argument.flags.c_contiguous, "a routine takes contiguous arrays"
                kinds.append(argument.dtype)
            else:
                kinds.append(float if isinstance(argument, float | np.floating) else int)
        key = (*kinds, *constants.items())
        compiled = self._compiled.get(key)
        if compiled is None:
            from remx.cpu.routines import CompiledRoutine  # LLVM takes a while to load.

            compiled = self._compiled[key] = CompiledRoutine(self._body, kinds, constants)
        compiled(arguments, tasks)
