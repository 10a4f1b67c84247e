"""From a program to the steps of each stage, short of machine code."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from remx.compiler.layout import strides_in
from remx.compiler.schedule import Schedule, schedule
from remx.compiler.sweeps import Repeat, Sweep
from remx.cuda.grids import Launch, grid_launches
from remx.cuda.rules import Atomic, Convolution, Gemm, Matrix, Product, target_rules
from remx.graph import Program, product
from remx.kernel.expr import Expr
from remx.kernel.index import ZERO, Index, Loop
from remx.kernel.kernels import Buffer, Evaluation, Kernel, Store, View

ALIGNMENT = 16
_MEMORY_COST = 80


class LibraryCall(NamedTuple):
    call: Gemm | Convolution
    views: Sequence[View]  # The two operands and the result.

    @property
    def buffers(self) -> list[Buffer]:
        return [view.buffer for view in self.views]

    def summary(self) -> str:
        if isinstance(self.call, Gemm):
            return "cuBLAS: {} of {} x {} x {}".format(*self.call[:4])
        return "cuDNN: {} from {} and {}".format(self.call.wanted, *self.call.shapes)


def lower(program: Program, aligned: bool = True) -> tuple[Schedule, list[list[Any]]]:
    planned = schedule(program, lambda _: target_rules(aligned), _MEMORY_COST, frugal=False)

    def lowered(step: Kernel | Evaluation) -> Iterable[Any]:
        if isinstance(step, Kernel):
            return grid_launches(step, aligned)
        primitive = step.primitive
        if isinstance(primitive, Sweep):
            edges = [*primitive.body.inputs, *primitive.body.outputs]
            shifts = [x.size * x.dtype.itemsize for x in edges]
            shifts += [view.offset * view.buffer.dtype.itemsize for view in step.operands]
            turns_aligned = all(shift % ALIGNMENT == 0 for shift in shifts)
            body, stages = lower(primitive.body, aligned and turns_aligned)
            planned.tables |= body.tables
            return [Repeat.of(step, body, stages)]
        if isinstance(primitive, Product | Convolution | Atomic):
            (result,) = step.results
            assert result is not None
            if isinstance(primitive, Atomic):
                return _atomic(primitive, *step.operands, result=result, aligned=aligned)
            return _library_call(primitive, step.operands, result, aligned)
        return [step]

    return planned, [[part for step in stage for part in lowered(step)] for stage in planned.steps]


def launches(steps: Iterable[Any]) -> Iterator[Launch]:
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Repeat):
            yield from launches((*step.once, *step.each))


def _nest(shape: Sequence[Any]) -> tuple[list[Loop], list[Index]]:
    loops = [None if size == 1 else Loop(size) for size in shape]
    return [loop for loop in loops if loop], [Index.of(loop) if loop else ZERO for loop in loops]


def _load(view: View, index: Sequence[Index]) -> Expr:
    return Expr("load", view.buffer.dtype, detail=(view.buffer, view.at(index)))


def _copy(source: View, target: View, aligned: bool) -> Iterator[Launch]:
    loops, index = _nest(source.shape)
    store = Store(target.buffer, target.at(index), _load(source, index))
    return grid_launches(Kernel(loops, [store]), aligned)


def _atomic(atomic: Atomic, *operands: View, result: View, aligned: bool) -> Iterator[Launch]:
    initial, values, indices = operands
    yield from _copy(initial, result, aligned)
    loops, (number, column) = _nest(values.shape)
    address = result.at((Index.of(_load(indices, [number])), column))
    store = Store(result.buffer, address, _load(values, (number, column)))
    yield from grid_launches(Kernel(loops, [store]), aligned, atomic.function)


def _matrix(view: View) -> Matrix | None:
    """None if cuBLAS cannot read it where it lies."""
    (_, rows, columns), (batch, down, across) = view.shape, view.strides
    for by_columns, (lines, length), (leading, step) in (
        (False, (rows, columns), (down, across)),
        (True, (columns, rows), (across, down)),
    ):
        leading = length if lines == 1 else leading
        if batch >= 0 and (length == 1 or step == 1) and length <= leading < 2**31:
            return Matrix(by_columns, leading, batch)
    return None


def _library_call(
    primitive: Product | Convolution, operands: Sequence[View], result: View, aligned: bool
) -> Iterator[Any]:
    views = []
    for view in operands:
        dtype, shape = view.buffer.dtype, view.shape
        if isinstance(primitive, Product):
            suits = _matrix(view) is not None
        else:
            suits = view.offset * dtype.itemsize % ALIGNMENT == 0
        if not suits:
            strides = strides_in(tuple(range(len(shape))), shape)
            source, view = view, View(Buffer(product(shape), dtype), 0, shape, strides)
            yield from _copy(source, view, aligned)
        views.append(view)
    if isinstance(primitive, Convolution):
        yield LibraryCall(primitive, [*views, result])
        return
    a, b = map(_matrix, views)
    assert a is not None and b is not None
    batch, rows, depth = views[0].shape
    gemm = Gemm(batch, rows, depth, result.shape[2], a, b, result.buffer.dtype, primitive.tf32)
    yield LibraryCall(gemm, [*views, result])
