"""Spreading a kernel's loops over a grid of threads."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from remx.cuda.source import Source, in_register
from remx.graph import Dim, Shape, hint, product, same
from remx.kernel.expr import Expr, literal
from remx.kernel.kernels import Buffer, Kernel
from remx.kernel.nests import Axis, collapse, in_two_steps, indices_of, replaceable

THREADS = 256
_WARP = 32
_ENOUGH_BLOCKS = 512  # To fill a large GPU. It is not the device's own, so that results repeat.
_LEAST_TURNS = 4  # Of a thread's loop over a reduction: its loads are in flight together.
_WORTH_SPLITTING = 32  # Turns.
_LONGEST_VECTORISED = 400  # Expressions.
_SHARED_BYTES = 32 << 10
_SMALL_INDICES = 1 << 30


class Launch(NamedTuple):
    source: str
    buffers: Sequence[Buffer]
    parameters: Shape
    blocks: Dim
    written: Sequence[Buffer]
    replaceable: Sequence[Buffer]
    summary: Callable[[], str]


class _Teams(NamedTuple):
    """A block is `THREADS // size` teams. Each finds the totals of one position, or one vector."""

    size: int
    lanes: int
    along_rows: bool  # The reduced loop is the innermost, and teammates are neighbours.
    chunks: int


def _blocks(extent: Dim, size: int) -> Dim:
    return (extent + size - 1) // size


def _power_of_two(number: int) -> int:
    return 1 << max(number - 1, 0).bit_length()


def grid_launches(kernel: Kernel, aligned: bool, atomic: str | None = None) -> Iterator[Launch]:
    """Buffers are `aligned` if each starts on a multiple of 16 bytes."""
    outer = [loop for loop in kernel.loops if loop not in kernel.reduced]
    grid = _Grid(kernel, outer, aligned)
    if not kernel.reduced:
        yield grid.elementwise(atomic)
        return
    teams = grid.teams(may_split=True)
    if teams.chunks > 1:
        partial, final = in_two_steps(kernel, outer, teams.chunks)
        yield _Grid(partial, outer, aligned).reducing(teams, Axis(partial.loops[0], teams.chunks))
        grid = _Grid(final, outer, aligned)
        teams = grid.teams(may_split=False)
    yield grid.reducing(teams, None)


class _Grid:
    def __init__(self, kernel: Kernel, outer: Sequence, aligned: bool) -> None:
        self.kernel, self.expressions = kernel, kernel.expressions()
        indices = indices_of(kernel, self.expressions)
        self.parallel, self.reduced = collapse(outer, indices), collapse(kernel.reduced, indices)
        self.loads = [each.detail for each in self.expressions if each.op == "load"]
        buffers = [*kernel.written(), *(buffer for buffer, _ in self.loads)]
        counts = [product(loop.extent for loop in kernel.loops), *(b.size for b in buffers)]
        is_small = all(count < _SMALL_INDICES for count in counts)
        self.code = Source("int" if is_small else "long long", aligned)
        self.counter = f"unsigned {self.code.index_type}"
        largest = max(
            (b.dtype.itemsize for b in buffers if hint(b.size) * 8 > hint(counts[0])), default=4
        )
        self.lanes = 1 if len(self.expressions) > _LONGEST_VECTORISED else 8 if largest <= 2 else 4

    def _unravel(self, number: str, extents: Sequence[Dim]) -> list[str]:
        code, digits = self.code, []
        for extent in extents[:0:-1]:
            divisor = f"({self.counter}){code.size(extent)}"
            digits.append(code.define(self.counter, f"{number} % {divisor}"))
            number = code.define(self.counter, f"{number} / {divisor}")
        return [number, *digits[::-1]][: len(extents)]

    def _enter(self, number: str, axes: Sequence[Axis], lanes: int) -> None:
        """Make `number` count through the axes, the last one `lanes` at a time."""
        extents = [axis.extent for axis in axes]
        extents[-1:] = [_blocks(extent, lanes) for extent in extents[-1:]]
        for axis, digit in zip(axes, self._unravel(number, extents)):
            self.code.counters[axis.loop] = f"({digit} * {lanes})" if axis is axes[-1] else digit

    def _launch(self, blocks: Dim, how: str, in_place: Sequence[Buffer]) -> Launch:
        code, written = self.code, self.kernel.written()

        def summary() -> str:
            outer, inner = (
                " x ".join(str(a.extent) for a in axes) for axes in (self.parallel, self.reduced)
            )
            reduction = f", reducing {inner}" if inner else ""
            return (
                f"grid {outer or 1}{reduction}, {how}: {len(self.loads)} load, {len(written)} store"
            )

        source = code.text(THREADS, written, disjoint=not in_place)
        return Launch(
            source, list(code.buffers), tuple(code.parameters), blocks, written, in_place, summary
        )

    def elementwise(self, atomic: str | None) -> Launch:
        code, axes, stores = self.code, self.parallel, self.kernel.stores
        extent = axes[-1].extent if axes else 1
        across = self._read_across()
        lanes = 1 if atomic or across is not None or hint(extent) < 4 * self.lanes else self.lanes
        number = code.define(self.counter, f"({self.counter})blockIdx.x * {THREADS} + threadIdx.x")
        if across is None:
            count = product(axis.extent for axis in axes[:-1]) * _blocks(extent, lanes)
        else:
            # A block covers a tile, so that it uses the whole of each sector that it reads.
            axes = [*axes[:across], *axes[across + 1 : -1], axes[across], axes[-1]]
            extents = [
                *(a.extent for a in axes[:-2]),
                _blocks(extent, _WARP),
                axes[-2].extent,
                _WARP,
            ]
            count = product(extents)
        code.line(f"if ({number} >= {code.parameter(count)}) return;")
        if across is None:
            self._enter(number, axes, lanes)
        else:
            *digits, tile, row, lane = self._unravel(number, extents)
            column = code.define(self.counter, f"{tile} * {_WARP} + {lane}")
            code.line(f"if ({column} >= {code.size(extent)}) return;")
            code.counters = dict(zip((axis.loop for axis in axes), (*digits, row, column)))
        if lanes > 1:
            code.vector = axes[-1].loop
            if type(extent) is not int or extent % lanes:
                first, end = code.counters[code.vector], code.parameter(extent)
                with code.block(f"if ({first} + {lanes} > {end})"):
                    with code.block(f"for ({self.counter} last = {first}; last < {end}; ++last)"):
                        code.counters[code.vector] = "last"
                        code.store(stores)
                    code.line("return;")
        code.lanes = lanes
        code.store(stores, atomic)
        in_place = [] if atomic else replaceable(self.kernel, self.loads)
        return self._launch(_blocks(count, THREADS), f"{lanes} lanes", in_place)

    def _read_across(self) -> int | None:
        """The outer axis along which memory is read, if the innermost one reads far apart."""
        if not self.parallel or hint(self.parallel[-1].extent) < _WARP // 2:
            return None
        *outer, inner = self.parallel
        for _, index in self.loads:
            if abs(hint(index.strides.get(inner.loop, 0))) > 1:
                for number, axis in enumerate(outer):
                    if same(index.strides.get(axis.loop, 0), 1):
                        return number
        return None

    def teams(self, may_split: bool) -> _Teams:
        along_rows = self.kernel.loops[-1] is self.reduced[-1].loop
        inner = (self.reduced if along_rows else self.parallel)[-1].extent
        held = sum(total.value.dtype.itemsize for total in self.kernel.totals) * THREADS
        positions, terms = (
            hint(product(a.extent for a in axes)) for axes in (self.parallel, self.reduced)
        )
        lanes = self.lanes
        is_large = positions * terms >= _ENOUGH_BLOCKS * THREADS * lanes
        if not is_large or (not along_rows and held * lanes > _SHARED_BYTES) or inner % lanes:
            lanes = 1
        positions, terms = (
            (positions, terms // lanes) if along_rows else (positions // lanes, terms)
        )
        size = min(_power_of_two(terms // _LEAST_TURNS), THREADS)
        if not along_rows:
            neighbours = min(_power_of_two(hint(inner) // lanes), _WARP if is_large else _WARP // 4)
            wanted = _power_of_two(_blocks(_ENOUGH_BLOCKS * THREADS, positions))
            size = min(size, THREADS // neighbours, wanted)
        chunks, turns = 1, terms // size
        if may_split and turns >= _WORTH_SPLITTING:
            chunks = min(
                _ENOUGH_BLOCKS // _blocks(positions * size, THREADS), turns // _LEAST_TURNS
            )
        return _Teams(size, lanes, along_rows, max(chunks, 1))

    def reducing(self, teams: _Teams, chunk: Axis | None) -> Launch:
        """Threads take the terms in turn, then each team combines its totals in shared memory."""
        code, kernel, counter = self.code, self.kernel, self.counter
        size, per_block = teams.size, THREADS // teams.size
        inner_lanes, outer_lanes = (teams.lanes, 1) if teams.along_rows else (1, teams.lanes)
        apart = 1 if teams.along_rows else per_block  # From one teammate to the next.
        member = code.define(counter, f"threadIdx.x / {apart} % {size}")
        team = f"threadIdx.x / {size}" if teams.along_rows else f"threadIdx.x % {per_block}"
        number = code.define(counter, f"({counter})blockIdx.x * {per_block} + {team}")
        axes = [chunk, *self.parallel] if chunk else self.parallel
        count = product(axis.extent for axis in axes) // outer_lanes
        live = code.define("bool", f"{number} < {code.parameter(count)}")
        self._enter(number, axes, outer_lanes)
        code.vector = (self.reduced if teams.along_rows else self.parallel)[-1].loop
        sums = []
        for total in kernel.totals:
            dtype = total.value.dtype
            ((identity,),) = code.values([literal(total.identity, dtype)])
            sums.append([code.define(in_register(dtype), identity) for _ in range(outer_lanes)])

        first = f"{code.counters[chunk.loop]} * {size} + {member}" if chunk else member
        terms = code.parameter(product(axis.extent for axis in self.reduced) // inner_lanes)
        with code.block(f"if ({live})"):
            code.line(f"#pragma unroll {_LEAST_TURNS if len(self.expressions) < 80 else 1}")
            step = size * teams.chunks
            with code.block(f"for ({counter} term = {first}; term < {terms}; term += {step})"):
                self._enter("term", self.reduced, inner_lanes)
                code.lanes = teams.lanes
                values = code.values([total.value for total in kernel.totals])
                code.store(kernel.inner_stores)
                code.lanes = 1
                for position, lanes in enumerate(values):
                    for lane, value in enumerate(lanes):
                        self._combine(position, sums[position][lane % outer_lanes], value)
        if size > 1:
            self._combine_team(sums, member, size, apart)
        with code.block(f"if ({live} && {member} == 0)"):
            code.lanes = outer_lanes
            for position, names in enumerate(sums):
                code.bind("total", position, names)
            code.store(kernel.stores)
        return self._launch(_blocks(count, per_block), f"{teams.lanes} lanes, teams of {size}", [])

    def _combine(self, position: int, total: str, value: str) -> None:
        own = self.kernel.totals[position]
        self.code.bind("operand", 0, [total])
        self.code.bind("operand", 1, [value])
        combined = own.combine(*(Expr("operand", own.value.dtype, detail=n) for n in (0, 1)))
        self.code.line(f"{total} = {self.code.values([combined])[0][0]};")

    def _combine_team(self, sums: list[list[str]], member: str, size: int, apart: int) -> None:
        code = self.code
        shared = [(position, name) for position, names in enumerate(sums) for name in names]
        for position, name in shared:
            kind = in_register(self.kernel.totals[position].value.dtype)
            code.line(f"__shared__ {kind} all_{name}[{THREADS}];")
        with code.block(f"for (unsigned half = {size // 2}; half; half /= 2)"):
            with code.block(f"if ({member} >= half && {member} < 2 * half)"):
                for _, name in shared:
                    code.line(f"all_{name}[threadIdx.x] = {name};")
            code.line("__syncthreads();")
            with code.block(f"if ({member} < half)"):
                for position, name in shared:
                    self._combine(position, name, f"all_{name}[threadIdx.x + half * {apart}]")
