"""The loop generator: elementwise, reindexing and reducing kernels.

The innermost loop in memory runs across vector lanes. Its last vector is moved back to overlap
the one before, so nothing is masked and nothing is read out of bounds. Each task is a block of
the parallel loops.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

import remx.primitives as P
from remx.cpu.builder import TRUE, Builder, Value, Variable
from remx.cpu.emitter import KERNEL_PARAMETERS, Emitter
from remx.cpu.launch import Launch, Split, band, blocks, even_block
from remx.cpu.listing import Axis, Instruction, Listing, Write, collapse, indices_of, spans_of
from remx.cpu.target import Target
from remx.graph import Binding, Dim, hint, product, same
from remx.graph.dtypes import FLOAT32, FLOAT64
from remx.kernel.expr import Expr, literal
from remx.kernel.index import Index, Loop
from remx.kernel.kernels import Buffer, Kernel, Store, Total, ordered

_TASK_CYCLES = 12_000
_CHUNK_ELEMENTS = 1 << 15  # A long reduction is cut by its size alone, never by the threads.
_LEAST_CHUNK = 32
_TRANSPOSED_BLOCK = 16
_LEAST_VERSIONED = 3


class Accumulator(NamedTuple):
    value: int
    identity: int
    combination: int  # Of the operands numbered `2 * position` and the next.


class Loops(NamedTuple):
    """Loops are numbered from the outermost: the parallel ones, then those that are reduced.

    After the listing's parameters come the extents, and for each parallel loop the size and the
    number of its blocks. If a reduced loop is `chunked`, the first loop counts its chunks.
    """

    instructions: tuple[Instruction, ...]
    parameters: int
    parallel: int
    reduced: int
    vector: int | None
    width: int
    exact: bool  # No element is visited twice: the last few are done one by one.
    inner_writes: tuple[Write, ...]
    accumulators: tuple[Accumulator, ...]
    writes: tuple[Write, ...]
    chunked: tuple[int, int] | None  # The loop, and the instruction that gives a chunk's length.

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as (arguments, arrays, task, _):
            _Generator(self, builder, arguments, arrays).run(task)


class _Generator:
    def __init__(self, recipe: Loops, builder: Builder, arguments: Value, arrays: Value) -> None:
        self.recipe, self.builder = recipe, builder
        self.versioned = self._border_conditions()
        self.emit = Emitter(builder, recipe.instructions, arguments, arrays, self.versioned)
        count = recipe.parallel + recipe.reduced
        parameters = [
            self.emit.parameter(recipe.parameters + n) for n in range(count + 2 * recipe.parallel)
        ]
        self.extents, self.sizes, self.counts = (
            parameters[:count],
            parameters[count::2],
            parameters[count + 1 :: 2],
        )
        self.counters: dict[int, Value] = {}

    def _border_conditions(self) -> list[int]:
        """The tests for padding, if there are enough to earn the interior a loop without them."""
        recipe = self.recipe
        found = [n for n, i in enumerate(recipe.instructions) if i.op == "within" and not i.varies]
        only_counters = not any(i.op == "total" for i in recipe.instructions)
        return (
            found
            if len(found) >= _LEAST_VERSIONED and only_counters and recipe.parallel > 1
            else []
        )

    def run(self, task: Value) -> None:
        recipe, builder = self.recipe, self.builder
        ranges = []
        for block, size, extent in zip(
            builder.unravel(task, self.counts), self.sizes, self.extents
        ):
            start = builder.mul(block, size)
            ranges.append((start, builder.least(builder.add(start, size), extent)))
        across_lanes = recipe.vector == recipe.parallel - 1
        with ExitStack() as stack:
            for number, (start, stop) in enumerate(ranges[: -1 if across_lanes else None]):
                self._enter(stack, number, start, stop)
            if not across_lanes:
                self._element()
            elif not self.versioned:
                self._across_lanes(*ranges[-1])
            else:
                with self.emit.scope(dict.fromkeys(self.versioned)):
                    conditions = [self.emit(number) for number in self.versioned]
                interior = reduce(lambda a, b: builder.binary("and", a, b), conditions)
                for known in (TRUE, None):
                    with (
                        builder.when(interior, known is TRUE),
                        self.emit.scope(dict.fromkeys(self.versioned, known)),
                    ):
                        self._across_lanes(*ranges[-1])

    def _enter(self, stack: ExitStack, number: int, start: Value | int, stop: Value) -> None:
        self.counters[number] = stack.enter_context(self.builder.loop(start, stop, entered=True))
        stack.enter_context(self.emit.scope({("counter", number): self.counters[number]}))

    def _at(self, counter: Value, width: int, body: Callable[[], None]) -> None:
        assert self.recipe.vector is not None
        self.counters[self.recipe.vector] = counter
        with self.emit.scope({("counter", self.recipe.vector): counter}, width):
            body()

    def _across_lanes(self, start: Value, stop: Value) -> None:
        builder, width = self.builder, self.recipe.width
        if self.recipe.exact:
            whole = builder.sub(stop, builder.binary("and", builder.sub(stop, start), width - 1))
            with builder.loop(start, whole, width) as counter:
                self._at(counter, width, self._element)
            with builder.loop(whole, stop) as counter:
                self._at(counter, 1, self._element)
            return
        last = builder.sub(self.extents[self.recipe.parallel - 1], width)
        with builder.loop(start, stop, width, entered=True) as counter:
            self._at(builder.least(counter, last), width, self._element)

    def _element(self) -> None:
        """All the work for one position, or one vector of positions, of the parallel loops."""
        totals = self._reduce() if self.recipe.reduced else []
        with self.emit.scope({("total", n): total for n, total in enumerate(totals)}):
            self.emit.write(self.recipe.writes, self._vector_counter())

    def _vector_counter(self) -> Value | None:
        return None if self.recipe.vector is None else self.counters.get(self.recipe.vector)

    def _reduce(self) -> list[Value]:
        recipe, builder = self.recipe, self.builder
        sums = [builder.variable(self.emit(a.identity, recipe.width)) for a in recipe.accumulators]
        along_lanes = recipe.vector == recipe.parallel + recipe.reduced - 1
        with ExitStack() as stack:
            for number in range(recipe.parallel, recipe.parallel + recipe.reduced):
                start, stop = self._reduced_range(number)
                if number != recipe.vector:
                    self._enter(stack, number, start, stop)
            if along_lanes:
                self._along_lanes(sums, start, stop)
            else:
                self._accumulate(sums, None)
        totals = [variable.value for variable in sums]
        while along_lanes and totals[0].width > 1:
            half = totals[0].width // 2
            for position, total in enumerate(totals):
                low, high = (builder.shuffle(total, None, range(at, at + half)) for at in (0, half))
                totals[position] = self._combine(position, low, high)
        return totals

    def _reduced_range(self, number: int) -> tuple[Value | int, Value]:
        if self.recipe.chunked is None or self.recipe.chunked[0] != number:
            return 0, self.extents[number]
        length = self.emit(self.recipe.chunked[1])
        start = self.builder.mul(self.counters[0], length)
        return start, self.builder.least(self.builder.add(start, length), self.extents[number])

    def _along_lanes(self, sums: list[Variable], start: Value | int, stop: Value) -> None:
        builder, width = self.builder, self.recipe.width
        whole = builder.sub(stop, builder.binary("and", builder.sub(stop, start), width - 1))
        with builder.loop(start, whole, width) as counter:
            self._at(counter, width, lambda: self._accumulate(sums, None))
        with builder.when(builder.compare("slt", whole, stop)):
            repeated = builder.convert("trunc", builder.sub(builder.add(whole, width), stop), "i32")
            lanes = builder.convert("trunc", builder.ramp(Value("i64", 1, "0"), width), "i32")
            new = builder.compare("sge", lanes, builder.splat(repeated, width))
            self._at(builder.sub(stop, width), width, lambda: self._accumulate(sums, new))

    def _accumulate(self, sums: list[Variable], new: Value | None) -> None:
        recipe = self.recipe
        for position, (total, accumulator) in enumerate(zip(sums, recipe.accumulators)):
            value = self.emit(accumulator.value, recipe.width)
            if new is not None:
                value = self.builder.select(
                    new, value, self.emit(accumulator.identity, recipe.width)
                )
            total.value = self._combine(position, total.value, value)
        self.emit.write(recipe.inner_writes, self._vector_counter())

    def _combine(self, position: int, a: Value, b: Value) -> Value:
        with self.emit.scope(
            {("operand", 2 * position): a, ("operand", 2 * position + 1): b}, a.width
        ):
            return self.emit(self.recipe.accumulators[position].combination)


def loop_launches(kernel: Kernel, target: Target) -> Iterator[Launch]:
    expressions = kernel.expressions()
    indices = indices_of(kernel, expressions)
    outer = [loop for loop in kernel.loops if loop not in kernel.reduced]
    reduced = collapse(kernel.reduced, indices)
    chunking = _chunking(kernel, outer, reduced)
    if chunking is None:
        yield _launch(kernel, expressions, collapse(outer, indices), reduced, None, target)
        return
    position, length = chunking
    count = (reduced[position].extent + length - 1) // length
    partial, final = _in_two_steps(kernel, outer, count)
    expressions = partial.expressions()
    parallel = [Axis(partial.loops[0], count), *collapse(outer, indices_of(partial, expressions))]
    yield _launch(
        partial, expressions, parallel, reduced, (len(parallel) + position, length), target
    )
    expressions = final.expressions()
    parallel = collapse(outer, indices_of(final, expressions))
    yield _launch(final, expressions, parallel, [Axis(final.reduced[0], count)], None, target)


def _chunking(kernel: Kernel, outer: list[Loop], reduced: list[Axis]) -> tuple[int, Dim] | None:
    """Which reduced loop to cut, and to what length: for threads, caches and accuracy alike."""
    inside = 1
    for loop in kernel.loops[::-1]:
        if loop in kernel.reduced:
            break
        inside *= hint(loop.extent)
    for position in reversed(range(len(reduced))):
        length = max(_CHUNK_ELEMENTS // inside, _LEAST_CHUNK if position == len(reduced) - 1 else 1)
        if reduced[position].extent >= 2 * length:
            return position, length
        inside *= hint(reduced[position].extent)
    return None


def _in_two_steps(kernel: Kernel, outer: list[Loop], count: Dim) -> tuple[Kernel, Kernel]:
    """A kernel that reduces each chunk, and one that combines their totals and goes on."""
    chunk, shape = Loop(count), (count, *(loop.extent for loop in outer))
    index = Index.combine(0, map(Index.of, (chunk, *outer)), P.dense_strides(shape))
    stores, totals = [], []
    for number, total in enumerate(kernel.totals):
        buffer = Buffer(product(shape), total.value.dtype)
        stores.append(Store(buffer, index, Expr("total", buffer.dtype, detail=number)))
        totals.append(total._replace(value=Expr("load", buffer.dtype, detail=(buffer, index))))
    partial = replace(kernel, loops=[chunk, *kernel.loops], stores=stores)
    return partial, Kernel([chunk, *outer], kernel.stores, [chunk], [], totals)


def _launch(
    kernel: Kernel,
    expressions: list[Expr],
    parallel: list[Axis],
    reduced: list[Axis],
    chunked: tuple[int, Dim] | None,
    target: Target,
) -> Launch:
    loads = [expression.detail for expression in expressions if expression.op == "load"]
    along_lanes = bool(reduced) and kernel.loops[-1] is reduced[-1].loop
    vector = reduced[-1] if along_lanes else parallel[-1] if parallel else None
    transposed = not reduced and vector is not None and _order_for_transposing(parallel, loads)
    axes = [*parallel, *reduced]

    listing = Listing(axes, vector, totals_vary=not along_lanes)
    listing.extend(expressions)
    accumulators = tuple(_accumulator(listing, n, total) for n, total in enumerate(kernel.totals))
    inner_writes = tuple(listing.write(store, True) for store in kernel.inner_stores)
    writes = tuple(listing.write(store, not along_lanes) for store in kernel.stores)
    chunk = chunked and (chunked[0], listing.parameter(chunked[1]))
    width = 1 if vector is None else _width(kernel, listing, vector.extent, transposed, target)
    exact = len(axes) == 1 and not reduced
    recipe = Loops(
        tuple(listing.instructions),
        len(listing.parameters),
        len(parallel),
        len(reduced),
        None if vector is None else [axis.loop for axis in axes].index(vector.loop),
        width,
        exact,
        inner_writes,
        accumulators,
        writes,
        chunk,
    )
    cycles = sum(_cycles(instruction, target) for instruction in recipe.instructions) + 0.2

    def split(binding: Binding, threads: int, share: tuple[int, int]) -> Split:
        extents = [binding(axis.extent) for axis in axes]
        extents[:1] = [extent * share[0] // share[1] for extent in extents[:1]]
        visited = [
            min(n, chunked[1]) if chunked and at == chunked[0] else n
            for at, n in enumerate(extents)
        ]
        each = cycles * product(visited[len(parallel) :])
        room, tasks, cut = max(int(_TASK_CYCLES / each), 1), 1, list[int]()
        for axis, extent in zip(parallel[::-1], extents[: len(parallel)][::-1]):
            if axis is not vector:
                size = even_block(extent, room)
            elif transposed and extent >= 2 * _TRANSPOSED_BLOCK:
                size = max(_TRANSPOSED_BLOCK, width)
            else:
                size = even_block(extent, max(room, 1024 if reduced else 0), width)
            cut = [size, blocks(extent, size), *cut]
            room, tasks = max(room // size, 1), tasks * cut[1]
        return Split(tasks, [*extents, *cut], int(each * product(extents[: len(parallel)])))

    written = kernel.written()
    in_step = (exact or not axes) and all(
        store.address == kernel.stores[0].address for store in kernel.stores
    )
    shifted = {
        buffer for buffer, index in loads if not in_step or index != kernel.stores[0].address
    }
    replaceable = [buffer for buffer, _ in loads if buffer not in shifted]

    def summary() -> str:
        outer, inner = (
            " x ".join(str(axis.extent) for axis in part) for part in (parallel, reduced)
        )
        reduction = f", reducing {inner}" if reduced else ""
        return f"loops {outer or 1}{reduction}, {width} lanes: {listing.summary(len(written))}"

    buffers = list(listing.buffers)
    spans = spans_of(kernel, expressions, parallel[0]) if parallel and not chunked else None
    banding = spans and band(
        axes[0].extent, width if axes[0] is vector else 1, [axes[0].extent], spans
    )
    return Launch(
        recipe, buffers, listing.parameters, split, written, summary, banding or None, replaceable
    )


def _accumulator(listing: Listing, position: int, total: Total) -> Accumulator:
    dtype = total.value.dtype
    identity = literal(total.identity, dtype)
    combination = total.combine(*(Expr("operand", dtype, detail=2 * position + n) for n in (0, 1)))
    listing.extend(ordered([identity, combination]))
    return Accumulator(listing[total.value], listing[identity], listing[combination])


def _order_for_transposing(parallel: list[Axis], loads: Sequence[tuple[Buffer, Index]]) -> bool:
    """If lanes read far apart, put the loop that reads on from there just outside them."""
    for _, index in loads:
        stride = abs(hint(index.strides.get(parallel[-1].loop, 0)))
        following = [axis for axis in parallel[:-1] if same(index.strides.get(axis.loop, 0), 1)]
        if stride > 1 and following:
            at = [axis.loop for axis in parallel].index(following[0].loop)
            parallel.insert(-1, parallel.pop(at))
            return True
    return False


def _width(kernel: Kernel, listing: Listing, extent: Dim, transposed: bool, target: Target) -> int:
    """Several registers' worth of lanes, if the body is short, so that their latencies overlap."""
    body = [instruction for instruction in listing.instructions if instruction.varies]
    doubles = sum(instruction.dtype == "f8" for instruction in body)
    width = target.lanes(FLOAT64 if 2 * doubles > len(body) else FLOAT32)
    if any(instruction.op == "call" for instruction in body):
        width = min(width, 4)
    elif kernel.totals:
        count = len(kernel.totals)
        width *= 4 if count <= 2 and len(body) <= 20 else 2 if count <= 4 else 1
    elif not transposed and len(body) <= 120:
        width *= 2
    while width > extent:
        width //= 2
    while width > target.lanes(FLOAT32) and type(extent) is int and -extent % width > extent // 4:
        width //= 2  # The overlap would repeat too much.
    return width


def _cycles(instruction: Instruction, target: Target) -> float:
    """A rough cost for one element."""
    if instruction.op == "call":
        return 20
    if instruction.op == "gather" or (instruction.op == "vector" and len(instruction.args) > 2):
        return 1
    return instruction.varies * (1.0 if instruction.op == "vector" else 0.4) / target.lanes(FLOAT32)
