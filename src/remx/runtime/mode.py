"""What each thread is doing."""

import contextvars
import threading
from collections.abc import Callable
from typing import Any

import numpy as np


class Mode(threading.local):
    """`quietly(function, *args)` calls one NumPy function with no warning of overflow or NaN."""

    def __init__(self) -> None:
        self.recording = False
        self.training = False
        self.numpy_shape = False  # Whether shapes follow NumPy: () is a scalar, 0 is empty.
        # NumPy keeps its error state in the context, and entering one costs next to nothing.
        context = contextvars.Context()
        context.run(np.seterr, all="ignore")
        self.quietly: Callable[..., Any] = context.run


MODE = Mode()
