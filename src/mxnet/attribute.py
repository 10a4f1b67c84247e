"""Attributes that all symbols made inside a `with` block get."""

from collections import defaultdict
from collections.abc import Mapping
from typing import ClassVar, Self

from mxnet._scope import Current, Scope


class AttrScope(Scope):
    """Gives its keywords, which must be text, to each new symbol. Scopes nest; the inner wins."""

    _subgraph_names: ClassVar[defaultdict[str, int]] = defaultdict(int)

    def __init__(self, **kwargs: str) -> None:
        for key, value in kwargs.items():
            if not isinstance(value, str):
                raise ValueError(f"attribute {key!r} must be a string, not {value!r:.100}")
        self._own = self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """The attributes of this scope, overridden by `attr`."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> Self:
        self._attr = AttrScope.current.get(self._own)
        return super().__enter__()


AttrScope._current = Current(AttrScope)
