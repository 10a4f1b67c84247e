"""Where each value would lie in memory.

Shapes stay as the user wrote them; only strides change. A convolution asks for its image channels
last and gives its result that way, and every other value takes the order of its main operand. So
the layout spreads through the network, and transposes remain only at its edges.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import remx.primitives as P
from remx.compiler.rewriting import with_inputs
from remx.graph import Dim, Kind, Primitive, Shape, Spec, hint, same, topological_order
from remx.kernel.expr import Expr
from remx.kernel.index import ZERO, Index, Loop
from remx.primitives import Tensor
from remx.primitives.views import Reshape

Order = tuple[int, ...]  # Axes from the outermost in memory to the innermost.


@P.primitive
class Dense(Primitive):
    """The operand, stored in C order. It is copied unless it already lies that way."""

    kind = Kind.VIEW

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        return x


class Copy(Primitive):
    """The operand in a place of its own."""

    kind = Kind.ELEMENTWISE
    cost = 0

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        return x

    def lower(self, x: Expr) -> Expr:
        return x


def dense(x: Tensor) -> Tensor:
    return Tensor(Dense(), (x,))


class Layout(NamedTuple):
    """A value as a view of `base`, the nearest node that is not one."""

    base: Tensor
    offset: Dim
    strides: Shape
    deliberate: bool  # The order was asked for, rather than inherited from an input.


class _Addresses:
    """Stands in for a view's operand, to find out which element the view reads."""

    def __init__(self, shape: Shape, layout: Layout) -> None:
        self.shape, self._layout = shape, layout

    def at(self, index: Any, when: Any = None) -> Any:
        return Index.combine(self._layout.offset, index, self._layout.strides)


def strides_in(order: Order, shape: Shape) -> Shape:
    strides: list[Dim] = [0] * len(shape)
    stride = 1
    for axis in reversed(order):
        if shape[axis] != 1:
            strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def order_of(strides: Shape) -> Order:
    """An axis with no stride follows the one before it."""
    order = sorted(
        (a for a, s in enumerate(strides) if hint(s)), key=lambda a: -abs(hint(strides[a]))
    )
    for axis, stride in enumerate(strides):
        if not hint(stride):
            order.insert(order.index(axis - 1) + 1 if axis else 0, axis)
    return tuple(order)


def unrolled_axes(node: Tensor) -> tuple[int, ...]:
    """Along these a kernel makes all elements at once: the lowering yields each with its index."""
    return getattr(node.primitive, "unrolled", ())


def merges_axes(node: Tensor) -> bool:
    """Whether this is a reshape that can only be a view of memory, not of a formula."""
    return type(node.primitive) is Reshape and any(
        len(old) > 1 for old, _ in P.matching_axes(node.inputs[0].shape, node.shape)
    )


class Layouts(dict[Tensor, Layout]):
    """The layout of every node of a graph, into which it puts the copies that are needed."""

    def __init__(self) -> None:
        super().__init__()
        self.required: set[Tensor] = set()  # Bases that must exist in memory.
        self._placed: dict[Tensor, Tensor] = {}

    def arrange(self, roots: Sequence[Tensor]) -> list[Tensor]:
        placed = self._placed
        for original in topological_order(roots, placed):
            node = with_inputs(original, tuple([placed[x] for x in original.inputs]))
            placed[original] = self._arranged(node)
        return [placed[root] for root in roots]

    def copied(self, x: Tensor, order: Order | None = None) -> Tensor:
        node = Tensor(Copy(), (x,))
        self._own(node, order or tuple(range(x.ndim)), deliberate=True)
        self.required.add(node)
        return node

    def is_dense(self, x: Tensor) -> bool:
        return all(map(same, self[x].strides, strides_in(tuple(range(x.ndim)), x.shape)))

    def _own(self, node: Tensor, order: Order, deliberate: bool) -> None:
        self[node] = Layout(node, 0, strides_in(order, node.shape), deliberate)

    def _arranged(self, node: Tensor) -> Tensor:
        primitive, kind = node.primitive, node.primitive.kind
        if type(primitive) is Dense:
            (x,) = node.inputs
            if not self.is_dense(x):
                return self.copied(x)
            self.required.add(self[x].base)
            return x
        if kind is Kind.VIEW:
            return self._reshaped(node) if type(primitive) is Reshape else self._viewed(node)
        if kind in (Kind.OPAQUE, Kind.CONTRACT):
            self.required.update(self[x].base for x in node.inputs)
        if isinstance(node.spec, list):
            self[node] = Layout(node, 0, (), False)
        elif not node.inputs:
            self._own(node, tuple(range(node.ndim)), deliberate=False)
        elif (order := primitive.memory_order(node.ndim)) is not None:
            asked = primitive.sets_layout or kind is Kind.CONTRACT or bool(unrolled_axes(node))
            self._own(node, order, deliberate=asked)
        else:
            main = max((self[x] for x in node.inputs), key=_influence)
            strides = (0,) * (node.ndim - len(main.strides)) + main.strides[: node.ndim]
            order = order_of(strides)
            if kind is Kind.ASSEMBLE:
                node = with_inputs(node, tuple(self.copied(x, order) for x in node.inputs))
            self._own(node, order, main.deliberate)
        return node

    def _viewed(self, node: Tensor) -> Tensor:
        (x,) = node.inputs
        loops = [None if size == 1 else Loop(size) for size in node.shape]
        index = tuple([ZERO if loop is None else Index.of(loop) for loop in loops])
        address = node.primitive.lower(index, _Addresses(x.shape, self[x]))
        strides = tuple([address.strides.get(loop, 0) for loop in loops])
        self[node] = Layout(self[x].base, address.offset, strides, self[x].deliberate)
        return node

    def _reshaped(self, node: Tensor) -> Tensor:
        (x,) = node.inputs
        if 0 in node.shape:
            return self._viewed(node)
        layout, strides = self[x], [0] * node.ndim
        for old, new in P.matching_axes(x.shape, node.shape):
            for outer, inner in pairwise(old):
                if not same(layout.strides[outer], layout.strides[inner] * x.shape[inner]):
                    copy = self.copied(x, self._order_for_reshape(x, node.shape))
                    return self._reshaped(with_inputs(node, (copy,)))
            stride = layout.strides[old[-1]]
            for axis in reversed(new):
                strides[axis], stride = stride, stride * node.shape[axis]
        if merges_axes(node):
            self.required.add(layout.base)
        self[node] = layout._replace(strides=tuple(strides))
        return node

    def _order_for_reshape(self, x: Tensor, shape: Shape) -> Order:
        """The order nearest to that of `x` in which the axes that merge are neighbours."""
        natural = order_of(self[x].strides)
        runs = [old for old, _ in P.matching_axes(x.shape, shape)]
        runs.sort(key=lambda run: max(map(natural.index, run)))
        listed = [axis for run in runs for axis in run]
        return (*(axis for axis in range(x.ndim) if axis not in listed), *listed)


def _influence(layout: Layout) -> tuple[int, bool]:
    return sum([hint(stride) != 0 for stride in layout.strides]), layout.deliberate
