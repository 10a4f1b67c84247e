"""Attributes that all symbols made inside a `with` block get."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from mxnet.base import classproperty


class AttrScope:
    """Gives its keywords, which must be text, to each new symbol. Scopes nest; the inner wins."""

    _current: ClassVar[_Current]
    _subgraph_names: ClassVar[defaultdict[str, int]] = defaultdict(int)

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"attribute {key!r} must be a string, not {value!r:.100}")
        self._own = self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """The attributes of this scope, overridden by `attr`."""
        return {**self._attr, **(attr or {})}

    @classproperty
    def current(cls) -> AttrScope:
        """The innermost scope of this thread."""
        return AttrScope._current.value

    def __enter__(self) -> Self:
        current = AttrScope._current
        current.outer.append(current.value)
        self._attr = current.value.get(self._own)
        current.value = self
        return self

    def __exit__(self, *_: Any) -> None:
        AttrScope._current.value = AttrScope._current.outer.pop()


class _Current(threading.local):
    def __init__(self) -> None:
        self.value = AttrScope()
        self.outer: list[AttrScope] = []


AttrScope._current = _Current()
