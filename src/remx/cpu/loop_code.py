"""The loop generator: elementwise, reindexing and reducing kernels.

The innermost loop in memory runs across vector lanes. Its last vector is moved back to overlap
the one before, so nothing is masked and nothing is read out of bounds. Each task is a block of
the parallel loops.
"""

from collections.abc import Callable
from contextlib import ExitStack
from functools import reduce
from typing import NamedTuple

from remx.cpu.builder import TRUE, Builder, Value, Variable, element_of
from remx.cpu.emitter import KERNEL_PARAMETERS, Emitter, in_memory
from remx.cpu.listing import Instruction, Write

_LEAST_VERSIONED = 3
_SWEPT_ROWS = 8
# Bytes to prefetch ahead: about a band along rows, or the coming columns.
_ROWS_AHEAD, _COLUMNS_AHEAD = 64 << 10, 192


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
    turned: tuple[int, ...]  # Loads that are contiguous along the loop outside the vector loop.
    sliding: bool  # That loop runs inside the vector loop instead, with weights held in registers.
    fetched: tuple[int, ...]  # Loads whose memory is prefetched.
    swept: bool  # Columns are reduced a few rows at a time, with their totals in scratch memory.

    def generate(self, builder: Builder, name: str) -> None:
        with builder.function(name, *KERNEL_PARAMETERS) as (arguments, arrays, task, scratch):
            _Generator(self, builder, arguments, arrays).run(task, scratch)


class _Generator:
    def __init__(self, recipe: Loops, builder: Builder, arguments: Value, arrays: Value) -> None:
        self.recipe, self.builder = recipe, builder
        self.versioned = self._border_conditions()
        self.emit = Emitter(
            builder, recipe.instructions, arguments, arrays, [*self.versioned, *recipe.turned]
        )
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
        is_worth_it = len(found) >= _LEAST_VERSIONED and recipe.parallel > 1 and not recipe.swept
        return found if only_counters and is_worth_it else []

    def run(self, task: Value, scratch: Value) -> None:
        recipe, builder = self.recipe, self.builder
        ranges = []
        for block, size, extent in zip(
            builder.unravel(task, self.counts), self.sizes, self.extents
        ):
            start = builder.mul(block, size)
            ranges.append((start, builder.least(builder.add(start, size), extent)))
        across_lanes = recipe.vector == recipe.parallel - 1
        with ExitStack() as stack:
            for number, (start, stop) in enumerate(
                ranges[: len(ranges) - across_lanes - bool(recipe.turned or recipe.sliding)]
            ):
                self._enter(stack, number, start, stop)
            if recipe.turned:
                self._transposing(*ranges[-2:])
            elif recipe.sliding:
                self._sliding(*ranges[-2:])
            elif recipe.swept:
                self._sweeping(*ranges[-1], scratch)
            elif across_lanes:
                self._by_version(lambda: self._across_lanes(*ranges[-1], self._element))
            else:
                self._element()

    def _sliding(self, along: tuple[Value, Value], lanes: tuple[Value, Value]) -> None:
        """Positions on the border keep the lanes innermost, so that each is tested only once."""
        builder, (start, stop), down = self.builder, along, self.recipe.parallel - 2
        low, high = self._interior_run(start, stop) if self.versioned else along

        def slide() -> None:
            with ExitStack() as stack:
                self._enter(stack, down, low, high)
                stack.enter_context(self.emit.scope(dict.fromkeys(self.versioned, TRUE)))
                self._element()

        with builder.when(builder.compare("slt", low, high)), self.emit.sharing_indices():
            self._across_lanes(*lanes, slide)
        if self.versioned:
            with builder.loop(start, stop) as counter:
                is_done = builder.compare("ult", builder.sub(counter, low), builder.sub(high, low))
                with (
                    builder.when(is_done, False),
                    self.emit.scope({("counter", down): counter, **dict.fromkeys(self.versioned)}),
                ):
                    self._across_lanes(*lanes, self._element)

    def _sweeping(self, start: Value, stop: Value, scratch: Value) -> None:
        """Going down one strip of columns at a time would hide the streams from the processor."""
        recipe, builder, down = self.recipe, self.builder, self.recipe.parallel
        identities = [self.emit(a.identity, recipe.width) for a in recipe.accumulators]
        slot = builder.variable(scratch)

        def next_slots() -> list[Value]:
            first, size = slot.value, 8 * recipe.width
            slot.value = builder.offset(first, "i8", size * len(identities))
            return [builder.offset(first, "i8", size * n) for n in range(len(identities))]

        def totals(places: list[Value]) -> list[Value]:
            return [builder.load(at, x.element, 0, x.width) for at, x in zip(places, identities)]

        def clear() -> None:
            for place, identity in zip(next_slots(), identities):
                builder.store(identity, place)

        def add_rows() -> None:
            places = next_slots()
            sums = [builder.variable(total) for total in totals(places)]
            with ExitStack() as stack:
                self._enter(stack, down, row, below)
                self._accumulate(sums, None)
            for place, total in zip(places, sums):
                builder.store(total.value, place)

        def sweep(body: Callable[[], None]) -> None:
            slot.value = scratch
            self._across_lanes(start, stop, body)

        sweep(clear)
        top, bottom = self._reduced_range(down)
        with builder.loop(top, bottom, _SWEPT_ROWS, entered=True) as row:
            below = builder.least(builder.add(row, _SWEPT_ROWS), bottom)
            sweep(add_rows)
        sweep(lambda: self._finish(totals(next_slots())))

    def _interior_run(self, start: Value, stop: Value) -> tuple[Value, Value]:
        """The first run of positions of the sliding loop that touch no padding."""
        builder, ends = self.builder, []
        position = builder.variable(start)
        for leaves_inside in (True, False):
            with builder.forever() as leave_if:
                at = position.value
                leave_if(builder.compare("sge", at, stop))
                with self.emit.scope({("counter", self.recipe.parallel - 2): at}):
                    inside = self._is_interior()
                leave_if(inside if leaves_inside else builder.binary("xor", inside, TRUE))
                position.value = builder.add(at, 1)
            ends.append(position.value)
        return ends[0], ends[1]

    def _is_interior(self) -> Value:
        with self.emit.scope(dict.fromkeys(self.versioned)):
            conditions = [self.emit(number) for number in self.versioned]
        return reduce(lambda a, b: self.builder.binary("and", a, b), conditions)

    def _by_version(self, body: Callable[[], None]) -> None:
        if not self.versioned:
            body()
            return
        interior = self._is_interior()
        for known in (TRUE, None):
            with (
                self.builder.when(interior, known is TRUE),
                self.emit.scope(dict.fromkeys(self.versioned, known)),
            ):
                body()

    def _enter(self, stack: ExitStack, number: int, start: Value | int, stop: Value) -> None:
        self.counters[number] = stack.enter_context(self.builder.loop(start, stop, entered=True))
        stack.enter_context(self.emit.scope({("counter", number): self.counters[number]}))

    def _at(self, counter: Value, width: int, body: Callable[[], None]) -> None:
        assert self.recipe.vector is not None
        self.counters[self.recipe.vector] = counter
        with self.emit.scope({("counter", self.recipe.vector): counter}, width):
            body()

    def _across_lanes(self, start: Value, stop: Value, body: Callable[[], None]) -> None:
        builder, width = self.builder, self.recipe.width
        if self.recipe.exact:
            whole = builder.sub(stop, builder.binary("and", builder.sub(stop, start), width - 1))
            with builder.loop(start, whole, width) as counter:
                self._at(counter, width, body)
            with builder.loop(whole, stop) as counter:
                self._at(counter, 1, body)
            return
        last = builder.sub(self.extents[self.recipe.parallel - 1], width)
        with builder.loop(start, stop, width, entered=True) as counter:
            self._at(builder.least(counter, last), width, body)

    def _transposing(self, rows: tuple[Value, Value], columns: tuple[Value, Value]) -> None:
        """Four rows at a time, with the loads that run down the rows transposed in registers."""
        recipe, builder, emit = self.recipe, self.builder, self.emit
        down, across = recipe.parallel - 2, recipe.parallel - 1
        with builder.loop(*rows, 4, entered=True) as row, ExitStack() as stack:
            top = builder.least(row, builder.sub(self.extents[down], 4))
            with emit.scope({("counter", down): top}):
                starts = [emit(recipe.instructions[number].args[0]) for number in recipe.turned]
            column = stack.enter_context(builder.loop(*columns, recipe.width, entered=True))
            left = self.counters[across] = builder.least(
                column, builder.sub(self.extents[across], recipe.width)
            )
            stack.enter_context(emit.scope({("counter", across): left}, recipe.width))
            blocks = []
            for number, start in zip(recipe.turned, starts):
                element, stride = (
                    element_of(recipe.instructions[number].dtype),
                    emit(recipe.instructions[number].args[2]),
                )
                first = builder.offset(start, element, builder.mul(left, stride))
                quads = [
                    builder.load(first, element, builder.mul(stride, n), 4)
                    for n in range(recipe.width)
                ]
                blocks.append(builder.transpose_quads(quads))
            for step, values in enumerate(zip(*blocks)):
                with emit.scope(
                    {("counter", down): builder.add(top, step), **dict(zip(recipe.turned, values))}
                ):
                    self._element()

    def _element(self) -> None:
        """All the work for one position, or one vector of positions, of the parallel loops."""
        self._finish(self._reduce() if self.recipe.reduced else [])

    def _finish(self, totals: list[Value]) -> None:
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
        ahead = _COLUMNS_AHEAD if recipe.vector == recipe.parallel - 1 else _ROWS_AHEAD
        for number in recipe.fetched:
            load = recipe.instructions[number]
            place = self.builder.offset(
                self.emit(load.args[0]), in_memory(load.dtype), self.emit(load.args[1])
            )
            for line in range(0, recipe.width * int(load.dtype[1]), 64):
                self.builder.prefetch(self.builder.offset(place, "i8", ahead + line))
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
