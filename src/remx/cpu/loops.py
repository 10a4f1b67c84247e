"""Fitting a kernel to the loop generator: the order of its loops, its lanes and its tasks."""

from collections.abc import Iterator, Sequence

from remx.cpu.launch import SCRATCH_BYTES, Launch, Split, band, blocks, even_block
from remx.cpu.listing import MOST_SHUFFLED, Instruction, Listing, counted, spans_of
from remx.cpu.loop_code import Accumulator, Loops
from remx.cpu.target import Target
from remx.graph import Binding, Dim, hint, product, same
from remx.graph.dtypes import FLOAT32, FLOAT64
from remx.kernel.expr import Expr, literal, position
from remx.kernel.index import Division, Index, Loop
from remx.kernel.kernels import Buffer, Kernel, Total, index_of, ordered
from remx.kernel.nests import Axis, collapse, in_two_steps, indices_of, replaceable
from remx.memory import ALIGNMENT

_TASK_CYCLES = 12_000
_CHUNK_ELEMENTS = 1 << 15  # A long reduction is cut by its size alone, never by the threads.
_LEAST_CHUNK, _LONG_CHUNK = 32, 128
_TRANSPOSED_BLOCK = 16
_LONGEST_TURNED = 24
_HIDES_A_FETCH = 16
_FAR_BYTES = 1024
_LONG_EXTENT, _MOST_VARYING_LANES = 1024, 16
_WORTH_HOLDING = 9
_SPARE_REGISTERS = 8
_LIGHT_BODY, _LONG_ROW = 4, 256  # Such rows end one element at a time, and so can work in place.
_LEAST_SWEPT, _MOST_SWEPT = 256, 2048  # Columns.


def loop_launches(kernel: Kernel, target: Target) -> Iterator[Launch]:
    expressions = kernel.expressions()
    indices = indices_of(kernel, expressions)
    outer = [loop for loop in kernel.loops if loop not in kernel.reduced]
    reduced = collapse(kernel.reduced, indices)
    chunking = _chunking(kernel, outer, reduced)
    if chunking is None:
        yield _launch(kernel, expressions, collapse(outer, indices), reduced, None, target)
        return
    cut, length = chunking
    count = (reduced[cut].extent + length - 1) // length
    partial, final = in_two_steps(kernel, outer, count)
    expressions = partial.expressions()
    parallel = [Axis(partial.loops[0], count), *collapse(outer, indices_of(partial, expressions))]
    yield _launch(partial, expressions, parallel, reduced, (len(parallel) + cut, length), target)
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
    for at in reversed(range(len(reduced))):
        least = min(max(hint(reduced[at].extent) // _LEAST_CHUNK, _LEAST_CHUNK), _LONG_CHUNK)
        length = max(_CHUNK_ELEMENTS // inside, least if at == len(reduced) - 1 else 1)
        if reduced[at].extent >= 2 * length:
            return at, length
        inside *= hint(reduced[at].extent)
    return None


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
    turned = _turned_loads(expressions, listing, parallel) if transposed and width >= 4 else ()
    # Sliding takes one vector from each pixel, which pays only if that is a whole cache line.
    slides = not (reduced or transposed) and target.vector_bytes >= ALIGNMENT
    held = _invariant_loads(loads, parallel) if slides else 0
    while held and width > target.lanes(FLOAT32) and 2 * held > target.registers - _SPARE_REGISTERS:
        width //= 2
    is_light = sum(i.varies for i in listing.instructions) <= _LIGHT_BODY and not transposed
    is_ragged = vector and type(vector.extent) is int and vector.extent % width
    exact = not reduced and (
        len(axes) == 1 or bool(is_light and is_ragged and hint(axes[-1].extent) >= _LONG_ROW)
    )
    jumping = () if along_lanes else _jumping_loads(expressions, listing, reduced)
    swept = (
        bool(jumping)
        and len(reduced) == 1
        and hint(parallel[-1].extent) >= _LEAST_SWEPT
        and 16 * _MOST_SWEPT * len(accumulators) <= SCRATCH_BYTES
    )
    recipe = Loops(
        listing.finished(),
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
        turned,
        held > 0,
        _streams(listing) if along_lanes else () if swept else jumping,
        swept,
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
                size = even_block(extent, room, 4 if turned and axis is parallel[-2] else 1)
            elif transposed and extent >= 2 * _TRANSPOSED_BLOCK:
                size = max(_TRANSPOSED_BLOCK, width)
            else:
                size = even_block(
                    extent, _MOST_SWEPT if swept else max(room, 1024 * bool(reduced)), width
                )
            cut = [size, blocks(extent, size), *cut]
            room, tasks = max(room // size, 1), tasks * cut[1]
        return Split(tasks, [*extents, *cut], int(each * product(extents[: len(parallel)])))

    written = kernel.written()
    is_even = vector is None or (type(vector.extent) is int and vector.extent % width == 0)
    in_place = replaceable(kernel, loads) if exact or (is_even and not transposed) else []

    def summary() -> str:
        outer, inner = (
            " x ".join(str(axis.extent) for axis in part) for part in (parallel, reduced)
        )
        reduction = f", reducing {inner}" if reduced else ""
        body = counted(recipe.instructions, len(written))
        return f"loops {outer or 1}{reduction}, {width} lanes: {body}"

    buffers = list(listing.buffers)
    spans = spans_of(kernel, expressions, parallel[0]) if parallel and not chunked else None
    grain = (
        1 if not parallel else width if axes[0] is vector else 4 if turned and len(axes) == 2 else 1
    )
    banding = spans and band(axes[0].extent, grain, grain, [axes[0].extent], spans)
    return Launch(
        recipe, buffers, listing.parameters, split, written, summary, banding or None, in_place
    )


def _accumulator(listing: Listing, number: int, total: Total) -> Accumulator:
    dtype = total.value.dtype
    identity = literal(total.identity, dtype)
    combination = total.combine(*(Expr("operand", dtype, detail=2 * number + n) for n in (0, 1)))
    listing.extend(ordered([identity, combination]))
    return Accumulator(listing[total.value], listing[identity], listing[combination])


def _invariant_loads(loads: Sequence[tuple[Buffer, Index]], parallel: list[Axis]) -> int:
    """How many vectors stay the same along the loop outside the vector loop, if they are many."""
    if len(parallel) < 2:
        return 0
    outer, vector = (axis.loop for axis in parallel[-2:])
    count = sum(
        same(index.strides.get(vector, 0), 1) and outer not in index.strides for _, index in loads
    )
    return count if count >= _WORTH_HOLDING and 2 * count >= len(loads) - 2 else 0


def _jumping_loads(
    expressions: list[Expr], listing: Listing, reduced: list[Axis]
) -> tuple[int, ...]:
    """The loads that a reduction moves too far for the processor to foresee."""
    found = (
        listing[load]
        for load in expressions
        if reduced and load.op == "load" and listing.instructions[listing[load]].is_plain_load
        if hint(load.detail[1].strides.get(reduced[-1].loop, 0)) * load.dtype.itemsize >= _FAR_BYTES
    )
    return tuple(dict.fromkeys(found))


def _streams(listing: Listing) -> tuple[int, ...]:
    """The loads of a long formula, whose next rows can be fetched while it computes."""
    body = [(number, i) for number, i in enumerate(listing.instructions) if i.varies]
    loads = tuple(number for number, i in body if i.is_plain_load)
    return loads if len(body) >= _HIDES_A_FETCH * len(loads) else ()


def _order_for_transposing(parallel: list[Axis], loads: Sequence[tuple[Buffer, Index]]) -> bool:
    """If lanes read far apart, put the loop that reads on from there just outside them."""
    for _, index in loads:
        stride = abs(hint(index.strides.get(parallel[-1].loop, 0)))
        following = [axis for axis in parallel[:-1] if same(index.strides.get(axis.loop, 0), 1)]
        if stride > MOST_SHUFFLED and following:
            at = [axis.loop for axis in parallel].index(following[0].loop)
            parallel.insert(-1, parallel.pop(at))
            return True
    return False


def _turned_loads(
    expressions: list[Expr], listing: Listing, parallel: list[Axis]
) -> tuple[int, ...]:
    """The loads worth transposing in registers, which takes four copies of the body."""
    rows, instructions = parallel[-2], listing.instructions
    if (
        any(i.op == "within" for i in instructions)
        or sum(i.varies for i in instructions) > _LONGEST_TURNED
    ):
        return ()
    found = [
        listing[expression]
        for expression in expressions
        if expression.op == "load" and expression.dtype.itemsize >= 4 and not expression.args
        if same(expression.detail[1].strides.get(rows.loop, 0), 1)
        if all(
            isinstance(atom, Loop) or not _uses(atom, rows.loop)
            for atom in expression.detail[1].strides
        )
    ]
    strided = [
        n
        for n in dict.fromkeys(found)
        if instructions[n].op == "vector" and len(instructions[n].args) == 3
    ]
    return tuple(strided) if strided and rows.extent >= 4 else ()


def _uses(atom: Division | Expr, loop: Loop) -> bool:
    inner = [position(atom.dividend) if isinstance(atom, Division) else atom]
    indices = filter(None, map(index_of, ordered(inner)))
    return any(loop in nested.strides for index in indices for nested in index.with_nested())


def _width(kernel: Kernel, listing: Listing, extent: Dim, transposed: bool, target: Target) -> int:
    """Several registers' worth of lanes, if the body is short, so that their latencies overlap."""
    body = [instruction for instruction in listing.instructions if instruction.varies]
    doubles = sum(instruction.dtype == "f8" for instruction in body)
    width = target.lanes(FLOAT64 if 2 * doubles > len(body) else FLOAT32)
    if any(instruction.op == "call" for instruction in body):
        width = min(width, 4)
    elif kernel.totals:
        count = len(kernel.totals)
        width *= (
            4 if count <= 2 and len(body) <= max(20, target.registers) else 2 if count <= 4 else 1
        )
    elif len(body) <= (4 if transposed else 120):
        width *= 2
    if type(extent) is not int and hint(extent) < _LONG_EXTENT:
        width = min(width, _MOST_VARYING_LANES)  # Each width that an extent outgrows costs a plan.
    while width > extent:
        width //= 2
    while width > target.lanes(FLOAT32) and type(extent) is int and -extent % width > extent // 4:
        width //= 2  # The overlap would repeat too much.
    return width


def _cycles(instruction: Instruction, target: Target) -> float:
    """A rough cost for one element."""
    if not instruction.varies:
        return 0
    if instruction.op == "call":
        return 20
    if instruction.op == "gather" or (instruction.op == "vector" and len(instruction.args) > 2):
        return 1
    return (2.0 if instruction.op == "vector" else 0.4) / target.lanes(FLOAT32)
