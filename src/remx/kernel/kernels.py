"""Kernels: nests of loops that read and write buffers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from remx.graph import Dim, Primitive, Shape
from remx.graph.dtypes import DType
from remx.kernel.expr import Expr
from remx.kernel.index import Division, Index, Loop


class Buffer:
    """A run of `size` elements in memory."""

    __slots__ = ("dtype", "size")

    def __init__(self, size: Dim, dtype: DType) -> None:
        self.size, self.dtype = size, dtype


class View(NamedTuple):
    """An array in a buffer. The offset and the strides count elements."""

    buffer: Buffer
    offset: Dim
    shape: Shape
    strides: Shape

    def at(self, index: Iterable[Index]) -> Index:
        return Index.combine(self.offset, index, self.strides)


class Store(NamedTuple):
    buffer: Buffer
    address: Index
    value: Expr


class Total(NamedTuple):
    """An accumulator: it starts as `identity` and becomes `combine(itself, value)`."""

    value: Expr
    identity: Any
    combine: Any


class Contraction(NamedTuple):
    """A primitive for which the back end has loops of its own; `axes` are those of its result."""

    primitive: Primitive
    operands: tuple[View, ...]
    axes: tuple[Loop | None, ...]


@dataclass(eq=False)
class Kernel:
    """For each position of `loops`: reduce or contract, if there is anything to, then store.

    Loops are listed from the outermost in memory. Those in `reduced` run inside the others,
    making `inner_stores` and feeding `totals`. The values of `stores` refer to a total, or to the
    contraction's result, as an expression "total" whose detail is its number.
    """

    loops: list[Loop]
    stores: list[Store] = field(default_factory=list)
    reduced: list[Loop] = field(default_factory=list)
    inner_stores: list[Store] = field(default_factory=list)
    totals: list[Total] = field(default_factory=list)
    contraction: Contraction | None = None

    def expressions(self) -> list[Expr]:
        """Every expression, after those that it uses."""
        parts: list[Store | Total] = [*self.inner_stores, *self.totals, *self.stores]
        return ordered([part.value for part in parts])

    def written(self) -> list[Buffer]:
        return [store.buffer for store in (*self.inner_stores, *self.stores)]


@dataclass(eq=False)
class Evaluation:
    """An opaque primitive, which NumPy evaluates on views of buffers."""

    primitive: Primitive
    operands: list[View]
    results: list[View | None]
    several: bool

    @property
    def buffers(self) -> list[Buffer]:
        return [view.buffer for view in (*self.operands, *self.results) if view]

    def summary(self) -> str:
        return f"NumPy: {self.primitive}"


def index_of(expression: Expr) -> Index | None:
    op = expression.op
    if op == "load":
        return expression.detail[1]
    if op == "within":
        return expression.detail[0]
    return expression.detail if op == "position" else None


def operands(expression: Expr) -> Iterator[Expr]:
    yield from expression.args
    index = index_of(expression)
    for nested in index.with_nested() if index else ():
        yield from (atom for atom in nested.strides if not isinstance(atom, Loop | Division))


def ordered(values: Iterable[Expr]) -> list[Expr]:
    order, seen = [], set()
    stack: list[tuple[Any, Iterator[Expr]]] = [(None, iter(values))]
    while stack:
        for value in stack[-1][1]:
            if value not in seen:
                seen.add(value)
                stack.append((value, operands(value)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]
