"""Primitives that NumPy would run slowly, as routines inside the plan."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

import remx.primitives as P
from remx.compiler.layout import dense
from remx.compiler.lowering import widened
from remx.cpu.launch import blocks
from remx.graph import Dim, Primitive, Spec, product
from remx.graph.dtypes import BOOL, FLOAT64, is_float
from remx.kernel.expr import Expr, minimum
from remx.kernel.routines import Code, Memory
from remx.primitives import Tensor
from remx.primitives.indexing import Scatter
from remx.primitives.reductions import CumulativeSum

_TASK_ELEMENTS = 1 << 15
_WORTH_A_BRANCH = 8  # Narrower rows are written sooner than their owner is guessed.
_COLUMN_BLOCK = 1024


class Routed(Primitive):
    """An opaque primitive with a routine, whose arguments are the result and the dense operands."""

    @abstractmethod
    def sizes(self) -> tuple[Dim, ...]:
        """The routine's further arguments, which are followed by its number of tasks."""

    @abstractmethod
    def tasks(self, threads: int, *sizes: int) -> int: ...

    @abstractmethod
    def routine(self, code: Code, *args: Any, **kwargs: Any) -> None: ...


def _each_vector(
    code: Code, memory: Memory, start: Expr | int, stop: Expr, body: Callable[[Expr, int], None]
) -> None:
    lanes = code.lanes(memory.dtype)
    whole = stop - ((stop - start) & (lanes - 1))
    with code.loop(start, whole, lanes) as at:
        body(at, lanes)
    with code.loop(whole, stop) as at:
        body(at, 1)


def _sum(a: Expr, b: Expr) -> Expr:
    return a | b if a.dtype == BOOL else widened(a) + widened(b)


@P.primitive
class ScatterRows(Routed):
    """`Scatter` by one flat index, into zeros if there is no third operand.

    Each task owns a range of the rows and goes through all indices, so the order is kept.
    """

    accumulate: bool
    rows: Dim
    count: Dim
    width: Dim

    def infer(self, indices: Spec, values: Spec, *_: Spec) -> Spec:
        return Spec((self.rows, self.width), values.dtype)

    def evaluate(self, indices: Any, values: Any, *initial: Any) -> Any:
        shape = self.rows, self.width
        start = initial[0].reshape(shape) if initial else np.zeros(shape, values.dtype)
        return Scatter(self.accumulate).evaluate(
            start, values.reshape(-1, self.width), indices.ravel()
        )

    def sizes(self) -> tuple[Dim, ...]:
        return self.rows, self.count, self.width

    def tasks(self, threads: int, *sizes: int) -> int:
        rows, count, width = sizes
        if width < _WORTH_A_BRANCH:
            return 1
        return min(threads, rows, blocks((rows + count) * width, _TASK_ELEMENTS))

    def routine(
        self, code: Code, result: Memory, indices: Memory, values: Memory, *rest: Any
    ) -> None:
        *initial, rows, count, width, tasks = rest
        low, high = rows * code.task / tasks, rows * (code.task + 1) / tasks

        def begin(at: Expr, lanes: int) -> None:
            result.store(at, initial[0].load(at, lanes) if initial else 0, lanes)

        _each_vector(code, result, low * width, high * width, begin)
        with code.loop(0, count) as number:
            row = indices[number]

            def put(at: Expr | int, lanes: int) -> None:
                value = values.load(number * width + at, lanes)
                if self.accumulate:
                    value = _sum(result.load(row * width + at, lanes), value)
                result.store(row * width + at, value, lanes)

            with code.when((row >= low) & (row < high)):
                if type(self.width) is int and self.width == 1:
                    put(0, 1)
                else:
                    _each_vector(code, result, 0, width, put)


def scatter_rows(node: Tensor) -> Tensor:
    assert isinstance(node.primitive, Scatter)
    x, values, indices = node.inputs
    operands = [indices, values, *([] if str(P.constant_value(x)) in ("0", "0.0") else [x])]
    rows = ScatterRows(node.primitive.accumulate, x.shape[0], indices.size, x.shape[1])
    return Tensor(rows, [dense(operand) for operand in operands])


@P.primitive
class RunningSum(Routed):
    """`CumulativeSum` along the middle axis of `[outer, length, inner]`, accumulated widely."""

    outer: Dim
    length: Dim
    inner: Dim

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        return CumulativeSum(1).evaluate(x.reshape(self.sizes())).reshape(x.shape)

    def sizes(self) -> tuple[Dim, ...]:
        return self.outer, self.length, self.inner

    def tasks(self, threads: int, *sizes: int) -> int:
        outer, _, inner = sizes
        return min(
            4 * threads,
            outer * blocks(inner, _COLUMN_BLOCK // 4),
            blocks(product(sizes), _TASK_ELEMENTS),
        )

    def routine(
        self,
        code: Code,
        result: Memory,
        x: Memory,
        outer: Expr,
        length: Expr,
        inner: Expr,
        tasks: Expr,
    ) -> None:
        wide = FLOAT64 if is_float(x.dtype) else x.dtype

        def run(start: Expr, lanes: int) -> None:
            total = code.variable(0, wide, lanes)
            with code.loop(start, start + length * inner, inner) as at:
                total.value = _sum(total.value, x.load(at, lanes).cast(wide))
                result.store(at, total.value, lanes)

        # A strip is a cache line or two wide, and as long as the axis.
        strip = 2 * code.lanes(x.dtype)
        strips = (inner + (strip - 1)) / strip
        with code.loop(
            outer * strips * code.task / tasks, outer * strips * (code.task + 1) / tasks
        ) as number:
            matrix = number / strips
            column, start = (number - matrix * strips) * strip, matrix * length * inner
            with code.when(column + strip <= inner):
                run(start + column, strip)
            with (
                code.when(column + strip > inner),
                code.loop(column, minimum(column + strip, inner)) as single,
            ):
                run(start + single, 1)


def running_sum(node: Tensor) -> Tensor:
    assert isinstance(node.primitive, CumulativeSum)
    (x,), axis = node.inputs, node.primitive.axis
    if x.size == 0:
        return x
    return Tensor(
        RunningSum(product(x.shape[:axis]), x.shape[axis], product(x.shape[axis + 1 :])), [dense(x)]
    )
