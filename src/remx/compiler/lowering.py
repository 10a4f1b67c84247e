"""From nodes to kernel expressions."""

import itertools
from collections.abc import Callable
from typing import Any

import remx.primitives as P
from remx.compiler.layout import Layouts
from remx.compiler.storing import Storing
from remx.graph import Kind
from remx.graph.dtypes import FLOAT32, is_float, is_narrow_float
from remx.kernel.expr import Expr, both, fma
from remx.kernel.index import Index
from remx.kernel.kernels import View
from remx.primitives import Elementwise, Tensor
from remx.primitives.elementwise import Cast
from remx.primitives.reductions import Reduce

Position = tuple[Index, ...]


def widened(value: Expr) -> Expr:
    """A 16-bit float is stored as such, and computed in float32."""
    return value.cast(FLOAT32) if is_narrow_float(value.dtype) else value


class _Operand:
    __slots__ = ("_guard", "_lowering", "_node", "shape")

    def __init__(self, lowering: Lowering, node: Tensor, guard: Expr | None) -> None:
        self._lowering, self._node, self._guard, self.shape = lowering, node, guard, node.shape

    def at(self, index: Any, when: Expr | None = None) -> Expr:
        return self._lowering.value(self._node, index, both(self._guard, when))


class Lowering:
    """Builds the expressions of one kernel. `read(view, index, guard)` gives a stored element."""

    def __init__(
        self,
        layouts: Layouts,
        storing: Storing,
        view: Callable[[Tensor], View],
        read: Callable[[View, Position, Expr | None], Expr],
    ) -> None:
        self._layouts, self._storing, self._view, self._read = layouts, storing, view, read
        self._known: dict[tuple[Tensor, Position, Expr | None], Expr] = {}

    def value(self, node: Tensor, index: Position, guard: Expr | None = None) -> Expr:
        value = self._known.get((node, index, guard))
        if value is None:
            if self._layouts[node].base in self._storing.stored:
                value = self._read(self._view(node), index, guard)
            else:
                value = self.formula(node, index, guard)
            self._known[node, index, guard] = value
        return value

    def formula(self, node: Tensor, index: Position, guard: Expr | None = None) -> Expr:
        """Compute an element, even of a node that is stored."""
        primitive = node.primitive
        if primitive.kind is Kind.ELEMENTWISE:
            values = self._operands(node, index, guard)
            if type(primitive) in (Elementwise, Cast):
                values = [widened(value) for value in values]
            return primitive.lower(*values).cast(node.dtype)
        if isinstance(primitive, Reduce):
            return self._unrolled(primitive, node.inputs[0], index, guard).cast(node.dtype)
        return primitive.lower(index, *[_Operand(self, x, guard) for x in node.inputs])

    def _operands(self, node: Tensor, index: Position, guard: Expr | None) -> list[Expr]:
        return [
            self.value(x, P.broadcast_index(index, x.shape), guard)
            if x.shape
            else self.value(x, ())
            for x in node.inputs
        ]

    def _unrolled(self, reduce: Reduce, x: Tensor, index: Position, guard: Expr | None) -> Expr:
        fused = reduce.operation == "sum" and x.primitive is P.multiply and is_float(x.dtype)
        fused = fused and x not in self._storing.stored
        total, position = None, list(index)
        for taps in itertools.product(*[range(x.shape[axis]) for axis in reduce.axes]):
            for axis, tap in zip(reduce.axes, taps):
                position[axis] = Index({}, tap)
            if fused:
                a, b = map(widened, self._operands(x, tuple(position), guard))
                total = a * b if total is None else fma(a, b, total)
            else:
                term = widened(self.value(x, tuple(position), guard))
                total = term if total is None else reduce.lower(total, term)
        assert total is not None
        return total
