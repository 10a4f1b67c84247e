"""Integer positions inside a kernel, kept as sums so that strides can be read off."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from remx.graph import Dim, same


class Loop:
    """A loop counter that runs from 0 to `extent`."""

    __slots__ = ("extent",)

    def __init__(self, extent: Dim) -> None:
        self.extent = extent


class Division(NamedTuple):
    """The quotient or the remainder of a position that is not negative."""

    dividend: Index
    divisor: Dim
    remainder: bool


class Index:
    """`offset + sum(stride * atom)`. An atom is a Loop, a Division or an int64 expression."""

    __slots__ = ("_hash", "offset", "strides")

    def __init__(self, strides: dict[Any, Dim], offset: Dim = 0) -> None:
        self.strides, self.offset = strides, offset
        self._hash = hash((frozenset(strides.items()), offset))

    @staticmethod
    def of(atom: Any) -> Index:
        return Index({atom: 1})

    @staticmethod
    def combine(offset: Dim, indices: Any, factors: Any) -> Index:
        """`offset + sum(index * factor)`."""
        strides: dict[Any, Dim] = {}
        for index, factor in zip(indices, factors):
            if not same(index.offset, 0):
                offset = offset + index.offset * factor
            for atom, stride in index.strides.items():
                scaled = stride * factor
                strides[atom] = strides[atom] + scaled if atom in strides else scaled
        return Index({atom: s for atom, s in strides.items() if not same(s, 0)}, offset)

    def __add__(self, other: Index | Dim) -> Index:
        if isinstance(other, Index):
            return Index.combine(0, (self, other), (1, 1))
        return Index(self.strides, self.offset + other)

    def __sub__(self, other: Index | Dim) -> Index:
        return self + other * -1

    def __mul__(self, factor: Dim) -> Index:
        return Index.combine(0, (self,), (factor,))

    def __divmod__(self, divisor: Dim) -> tuple[Index, Index]:
        if same(divisor, 1):
            return self, ZERO
        if not self.strides:
            return Index({}, self.offset // divisor), Index({}, self.offset % divisor)
        return Index.of(Division(self, divisor, False)), Index.of(Division(self, divisor, True))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Index)
            and self._hash == other._hash
            and same(self.offset, other.offset)
            and self.strides.keys() == other.strides.keys()
            and all(same(stride, other.strides[atom]) for atom, stride in self.strides.items())
        )

    def with_nested(self) -> Iterator[Index]:
        """This position and those that it divides."""
        yield self
        for atom in self.strides:
            if isinstance(atom, Division):
                yield from atom.dividend.with_nested()


ZERO = Index({})
