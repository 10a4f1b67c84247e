"""Gathering stored values into kernels.

Each stored node, in turn, joins a kernel that makes or reads one of its operands, if it runs over
the same loops and needs that kernel's values only at its own position. Otherwise it starts one.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from remx.compiler.layout import Layouts, order_of, unrolled_axes
from remx.compiler.lowering import Lowering, Position, widened
from remx.compiler.storing import Storing
from remx.graph import Kind, Shape
from remx.kernel.expr import Expr
from remx.kernel.index import ZERO, Index, Loop
from remx.kernel.kernels import Buffer, Contraction, Evaluation, Kernel, Store, Total, View
from remx.primitives import Tensor
from remx.primitives.reductions import Reduce
from remx.primitives.tensor import Item

_MOST_COST = 1200  # Of one kernel, so that compiling it stays quick.
_MOST_STORES = 12
_SIBLINGS_TRIED = 3


class Group:
    """A step of the plan, with what it must wait for."""

    def __init__(self, step: Kernel | Evaluation, stage: int, number: int) -> None:
        self.step, self.stage, self.number = step, stage, number
        self.needs: dict[Group, None] = {}
        self.reads: dict[Buffer, None] = {}  # From memory.
        self.cost = 0
        self.depth = 0  # More than that of any group that it needs.
        self.users: list[Group] = []


class _Refused(Exception):
    """A node needs a value that the kernel has at another position, or only later."""


def _load(loaded: dict[Buffer, None], source: View, index: Position, guard: Expr | None) -> Expr:
    loaded[source.buffer] = None
    guards = () if guard is None else (guard,)
    return Expr("load", source.buffer.dtype, guards, (source.buffer, source.at(index)))


class _Domain:
    """The axes that a node is computed over, from the outermost in memory."""

    def __init__(self, shape: Shape, strides: Shape, reduced: Iterable[int] = ()) -> None:
        self.shape = shape
        self.axes = [axis for axis in order_of(strides) if shape[axis] != 1]
        self.is_reduced = [axis in reduced for axis in self.axes]

    def new_loops(self) -> list[Loop]:
        return [Loop(self.shape[axis]) for axis in self.axes]

    def fits(self, loops: Sequence[Loop]) -> bool:
        """A size that varies fits no fixed one, which it would equal only by chance."""
        return len(loops) == len(self.axes) and all(
            type(loop.extent) is type(self.shape[axis]) and loop.extent == self.shape[axis]
            for loop, axis in zip(loops, self.axes)
        )

    def position(self, loops: Sequence[Loop]) -> Position:
        index = [ZERO] * len(self.shape)
        for axis, loop in zip(self.axes, loops):
            index[axis] = Index.of(loop)
        return tuple(index)


class Fusion:
    """`groups` holds the result of adding the stored nodes in topological order."""

    def __init__(
        self, layouts: Layouts, storing: Storing, view: Callable[[Tensor], View], fuse: bool
    ) -> None:
        self._layouts, self._storing, self._view, self._fuse = layouts, storing, view, fuse
        self.groups: list[Group] = []
        self._writers: dict[Buffer, list[Group]] = {}
        self._readers: dict[Buffer, list[Group]] = {}
        self._evaluations: dict[Tensor, Group] = {}

    def add(self, node: Tensor, stage: int) -> None:
        primitive = node.primitive
        if isinstance(primitive, Item):
            group = self._evaluations[node.inputs[0]]
            assert isinstance(group.step, Evaluation)
            view = group.step.results[primitive.position] = self._view(node)
            self._writers[view.buffer] = [group]
        elif primitive.kind is Kind.OPAQUE:
            self._evaluate(node, stage)
        elif primitive.kind is Kind.CONTRACT:
            self._contract(node, stage)
        elif unrolled_axes(node):
            self._unroll(node, stage)
        elif 0 not in node.shape:
            self._compute(node, stage)

    def _start(self, step: Kernel | Evaluation, stage: int) -> Group:
        self.groups.append(Group(step, stage, len(self.groups)))
        return self.groups[-1]

    def _connect(self, group: Group, reads: Iterable[Buffer], writes: Buffer | None) -> None:
        for buffer in reads:
            if buffer not in group.reads:
                group.reads[buffer] = None
                self._readers.setdefault(buffer, []).append(group)
                for writer in self._writers.get(buffer, ()):
                    if writer not in group.needs:
                        group.needs[writer] = None
                        writer.users.append(group)
        if writes is not None:
            self._writers.setdefault(writes, []).append(group)
        pending = [group]
        while pending:
            current = pending.pop()
            depth = 1 + max((needed.depth for needed in current.needs), default=0)
            if depth > current.depth:
                current.depth = depth
                pending += current.users

    def _evaluate(self, node: Tensor, stage: int) -> None:
        several = isinstance(node.spec, list)
        operands = [self._view(x) for x in node.inputs]
        results: list[Any] = [None] * len(node.spec) if several else [self._view(node)]
        group = self._start(Evaluation(node.primitive, operands, results, several), stage)
        self._connect(
            group, [view.buffer for view in operands], None if several else results[0].buffer
        )
        self._evaluations[node] = group

    def _contract(self, node: Tensor, stage: int) -> None:
        view, operands = self._view(node), tuple(self._view(x) for x in node.inputs)
        axes = tuple(None if size == 1 else Loop(size) for size in node.shape)
        index = view.at(ZERO if loop is None else Index.of(loop) for loop in axes)
        loops = [loop for axis in order_of(view.strides) if (loop := axes[axis])]
        kernel = Kernel(loops, contraction=Contraction(node.primitive, operands, axes))
        kernel.stores.append(Store(view.buffer, index, Expr("total", node.dtype, detail=0)))
        self._connect(self._start(kernel, stage), [x.buffer for x in operands], view.buffer)

    def _unroll(self, node: Tensor, stage: int) -> None:
        view, loaded = self._view(node), dict[Buffer, None]()
        shape = tuple(1 if axis in unrolled_axes(node) else n for axis, n in enumerate(node.shape))
        domain = _Domain(shape, view.strides)
        kernel = Kernel(domain.new_loops())
        lowering = Lowering(self._layouts, self._storing, self._view, partial(_load, loaded))
        elements: Any = lowering.formula(node, domain.position(kernel.loops))
        kernel.stores = [Store(view.buffer, view.at(index), value) for index, value in elements]
        group = self._start(kernel, stage)
        group.cost = _MOST_COST
        self._connect(group, loaded, view.buffer)

    def _compute(self, node: Tensor, stage: int) -> None:
        if isinstance(node.primitive, Reduce) and node not in self._storing.unrolled:
            (x,) = node.inputs
            domain = _Domain(x.shape, self._layouts[x].strides, node.primitive.axes)
        else:
            domain = _Domain(node.shape, self._layouts[node].strides)
        operands = {x: self._view(x).buffer for x in self._storing.reads[node]}
        makers = {g: None for buffer in operands.values() for g in self._writers.get(buffer, ())}
        candidates = sorted(makers, key=lambda group: (-group.depth, -group.number))
        size = self._storing.elements[node.inputs[0] if any(domain.is_reduced) else node]
        for x, buffer in operands.items():
            if 2 * self._storing.elements[x] >= size > 1:
                siblings = self._readers.get(buffer, [])[-_SIBLINGS_TRIED:]
                candidates += sorted(siblings, key=lambda group: group.depth)
        for group in dict.fromkeys(candidates) if self._fuse else ():
            if group.stage == stage and self._join(group, node, domain, makers):
                return
        joined = self._join(self._start(Kernel(domain.new_loops()), stage), node, domain, makers)
        assert joined

    def _join(self, group: Group, node: Tensor, domain: _Domain, makers: dict[Group, None]) -> bool:
        kernel, cost, reduces = group.step, self._storing.cost[node], any(domain.is_reduced)
        if not isinstance(kernel, Kernel):
            return False
        if group.cost and (group.cost + cost > _MOST_COST or len(kernel.totals) > _MOST_STORES):
            return False
        outer = [loop for loop in kernel.loops if loop not in kernel.reduced]
        if reduces:
            reduced = [loop for loop, flag in zip(kernel.loops, domain.is_reduced) if flag]
            fits = domain.fits(kernel.loops) and kernel.reduced in ([], reduced)
            if not fits or kernel.contraction:
                return False
            loops, inside = kernel.loops, True
        elif domain.fits(outer) and (group in makers or not (kernel.reduced or kernel.contraction)):
            loops, inside = outer, False
        elif kernel.reduced and domain.fits(kernel.loops):
            loops, inside = kernel.loops, True
        else:
            return False
        if self._leads_to(group, [maker for maker in makers if maker is not group]):
            return False

        view, position, loaded = self._view(node), domain.position(loops), dict[Buffer, None]()
        available = kernel.inner_stores if inside and kernel.reduced else kernel.stores

        def read(source: View, index: Position, guard: Expr | None) -> Expr:
            if group not in self._writers.get(source.buffer, ()):
                return _load(loaded, source, index, guard)
            address = source.at(index)
            for store in available:
                if store.buffer is source.buffer and store.address == address:
                    return store.value
            raise _Refused

        lowering = Lowering(self._layouts, self._storing, self._view, read)
        try:
            value = (
                lowering.value(node.inputs[0], position)
                if reduces
                else lowering.formula(node, position)
            )
        except _Refused:
            return False
        if reduces:
            assert isinstance(node.primitive, Reduce)
            if not kernel.reduced:
                kernel.reduced, kernel.inner_stores, kernel.stores = reduced, kernel.stores, []
            term = widened(value)
            value = Expr("total", term.dtype, detail=len(kernel.totals)).cast(node.dtype)
            kernel.totals.append(
                Total(term, node.primitive.identity(term.dtype), node.primitive.lower)
            )
        stores = kernel.inner_stores if inside and not reduces else kernel.stores
        stores.append(Store(view.buffer, view.at(position), value))
        group.cost += cost + _MOST_COST // (4 * _MOST_STORES)
        self._connect(group, loaded, view.buffer)
        return True

    @staticmethod
    def _leads_to(group: Group, others: list[Group]) -> bool:
        """Whether any of `others` needs `group`, so that joining it would close a cycle."""
        pending, seen = [other for other in others if other.depth > group.depth], set()
        while pending:
            for needed in pending.pop().needs:
                if needed is group:
                    return True
                if needed.depth > group.depth and needed not in seen:
                    seen.add(needed)
                    pending.append(needed)
        return False
