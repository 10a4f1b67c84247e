"""What each thread is doing."""

from __future__ import annotations

import contextvars
import threading
from collections.abc import Callable
from typing import Any

import numpy as np


def _silently(function: Callable[..., Any], *args: Any) -> Any:
    with np.errstate(all="ignore"):
        return function(*args)


class Mode(threading.local):
    """`quietly(function, *args)` calls one NumPy function with no warning of overflow or NaN."""

    def __init__(self) -> None:
        self.recording = False
        self.training = False
        self.numpy_shape = False  # Whether shapes follow NumPy: () is a scalar, 0 is empty.
        self.quietly: Callable[..., Any] = _silently
        if int(np.__version__.split(".")[0]) >= 2:
            # NumPy 2 keeps its error state in the context, and entering one costs next to nothing.
            context = contextvars.Context()
            context.run(np.seterr, all="ignore")
            self.quietly = context.run


MODE = Mode()
