"""The automatic names of symbols."""

from __future__ import annotations

import threading
from typing import Any, ClassVar, Self

from mxnet.base import classproperty


class NameManager:
    """Names unnamed symbols `relu0`, `relu1` and so on. A `with` block counts afresh."""

    _current: ClassVar[_Current]

    def __init__(self) -> None:
        self._counter: dict[str, int] = {}

    def get(self, name: str | None, hint: str) -> str:
        """`name` if there is one, or else `hint` with the next number."""
        if name:
            return name
        number = self._counter.get(hint, 0)
        self._counter[hint] = number + 1
        return f"{hint}{number}"

    @classproperty
    def current(cls) -> NameManager:
        """The manager of this thread."""
        return NameManager._current.value

    def __enter__(self) -> Self:
        current = NameManager._current
        current.outer.append(current.value)
        current.value = self
        return self

    def __exit__(self, *_: Any) -> None:
        NameManager._current.value = NameManager._current.outer.pop()


class Prefix(NameManager):
    """Puts `prefix` before every name, given or automatic."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


class _Current(threading.local):
    def __init__(self) -> None:
        self.value = NameManager()
        self.outer: list[NameManager] = []


NameManager._current = _Current()
