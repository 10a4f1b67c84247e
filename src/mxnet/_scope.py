"""Objects of which each thread has a current one, which a `with` block replaces."""

import threading
from collections.abc import Callable
from typing import Any, ClassVar, Self


class Current(threading.local):
    """A thread's current object, at first `default()`, and those of the blocks around it."""

    def __init__(self, default: Callable[[], Any]) -> None:
        self.value = default()
        self.outer: list[Any] = []


class _HasCurrent(type):
    _current: Current

    @property
    def current(cls) -> Any:
        """The one in force in this thread."""
        return cls._current.value

    @current.setter
    def current(cls, value: Any) -> None:
        cls._current.value = value


class Scope(metaclass=_HasCurrent):
    """Each kind of scope sets `_current`."""

    _current: ClassVar[Current]

    def __enter__(self) -> Self:
        self._current.outer.append(self._current.value)
        self._current.value = self
        return self

    def __exit__(self, *_: Any) -> None:
        self._current.value = self._current.outer.pop()
