"""What a function being traced may ask of its caller: the mode, random keys and state."""

from contextvars import ContextVar
from typing import Any

from remx.graph import Spec
from remx.graph.dtypes import UINT64
from remx.primitives.gradients import stop_gradient
from remx.primitives.tensor import Tensor, placeholder

KEY_SPEC = Spec((2,), UINT64)
_current: ContextVar[Trace] = ContextVar("trace")


class Trace:
    """One tracing of a function, as a context manager.

    `training` selects the behaviour of layers such as Dropout. Running statistics move only if
    `learning` is set too.
    """

    def __init__(self, training: bool = False, learning: bool = False) -> None:
        self.training, self.learning = training, learning
        self.key: Tensor | None = None  # An extra input, made when randomness is first needed.
        self.streams = 0
        self.updates: dict[Tensor, Tensor] = {}

    def __enter__(self) -> Trace:
        self._token = _current.set(self)
        return self

    def __exit__(self, *_: Any) -> None:
        _current.reset(self._token)

    def random_stream(self) -> tuple[Tensor, int]:
        """The key of this call, and a number that no other user of it gets."""
        if self.key is None:
            self.key = placeholder(KEY_SPEC)
        self.streams += 1
        return self.key, self.streams


def current_trace() -> Trace:
    return _current.get()


def latest(state: Tensor) -> Tensor:
    """The value of an input after the updates so far."""
    return current_trace().updates.get(state, state)


def update(state: Tensor, value: Tensor) -> None:
    """Have the array behind the input `state` overwritten when the call ends."""
    current_trace().updates[state] = stop_gradient(value.astype(state.dtype).reshape(state.shape))
