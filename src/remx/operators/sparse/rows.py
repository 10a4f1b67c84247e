"""Native routines on the rows of dense arrays: gathering, scattering and weighted sums."""

import math

import numpy as np

from remx.cuda.arrays import DeviceArray
from remx.graph.dtypes import FLOAT32, DType, is_float
from remx.kernel.expr import Expr, fma, minimum, select
from remx.kernel.routines import Code, Memory
from remx.memory import ALIGNMENT, allocate
from remx.operators.sparse import on_gpu
from remx.operators.sparse.keys import own_share, tasks_for
from remx.runtime.routines import routine

_AHEAD = 96  # How many cache lines before its use a row is fetched.
_LINES_A_TASK = 8192
_ROW_COST = 4  # Of starting and storing a sum, in terms.
_MOST_VECTORS = 16


def line_lanes(width: int, dtype: DType) -> int:
    """The most values, a power of two, that fit both in a row and in a cache line."""
    return min(1 << (width.bit_length() - 1), ALIGNMENT // dtype.itemsize)


@routine
def _move_rows(
    code: Code,
    table: Memory,
    rows: Memory,
    packed: Memory,
    width: Expr,
    chunk: Expr,
    *,
    lanes: int,
    scatter: bool,
) -> None:
    def move(at: Expr, row: Expr, later: Expr, column: Expr | int) -> None:
        table.prefetch(later * width + column)
        if scatter:
            table.store(row * width + column, packed.load(at * width + column, lanes), lanes)
        else:
            found = select(row < 0, 0, table.load(row * width + column, lanes))
            packed.store(at * width + column, found, lanes)

    with own_share(code, rows.size, chunk) as at:
        row, later = rows[at], rows[at + _AHEAD // 3]
        if lanes > 1:
            with code.loop(0, width - lanes, lanes) as column:
                move(at, row, later, column)
        move(at, row, later, width - lanes if lanes > 1 else 0)  # It may overlap the one before.


def _move(table: np.ndarray, rows: np.ndarray, packed: np.ndarray, scatter: bool) -> None:
    if packed.size:
        width, bits = packed.size // rows.size, np.dtype(f"i{packed.itemsize}")
        lanes = line_lanes(width, bits)
        chunk = max(1, _LINES_A_TASK // (1 + width // lanes))
        arguments = table.view(bits), rows, packed.view(bits), width, chunk
        _move_rows(*arguments, tasks=tasks_for(rows.size, chunk), lanes=lanes, scatter=scatter)


def gather(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`table[rows]`, with zeros where a row is -1."""
    if type(table) is DeviceArray:
        return on_gpu.gather(table, rows)
    packed = allocate((rows.size, *table.shape[1:]), table.dtype)
    _move(table, rows, packed, False)
    return packed


def scatter(table: np.ndarray, rows: np.ndarray, packed: np.ndarray) -> None:
    """`table[rows] = packed`, for distinct rows and one dtype."""
    if type(table) is DeviceArray:
        on_gpu.scatter(table, rows, packed)
    else:
        _move(table, rows, packed, True)


def _first_row(code: Code, starts: Memory, cost: Expr) -> Expr:
    """The first row before which there is at least this much work."""
    low, high = code.variable(0), code.variable(starts.size - 1)
    with code.forever() as leave_if:
        leave_if(low.value >= high.value)
        middle = (low.value + high.value) >> 1
        short = starts[middle] + middle * _ROW_COST < cost
        low.value = select(short, middle + 1, low.value)
        high.value = select(short, high.value, middle)
    return low.value


@routine
def _sum_rows(
    code: Code,
    starts: Memory,
    rows: Memory,
    weights: Memory,
    table: Memory,
    result: Memory,
    width: Expr,
    share: Expr,
    *,
    lanes: int,
    lines: int,
    weighted: bool,
) -> None:
    """A row of the result stays in registers, up to `lines` times `lanes` columns at a time."""
    dtype = FLOAT32 if is_float(table.dtype) and table.dtype.itemsize < 4 else table.dtype
    widest = code.lanes(dtype)
    registers = _MOST_VECTORS if widest * dtype.itemsize == ALIGNMENT else _MOST_VECTORS // 2
    vectors, lanes = min(lines * max(1, lanes // widest), registers), min(lanes, widest)
    a_line = max(1, ALIGNMENT // (lanes * table.dtype.itemsize))
    first = _first_row(code, starts, code.task * share)
    last = _first_row(code, starts, (code.task + 1) * share)
    with code.loop(0, width, vectors * lanes) as block:
        # The last vectors overlap rather than pass the end of the row.
        columns = [
            code.variable(minimum(block + n * lanes, width - lanes)).value for n in range(vectors)
        ]
        with code.loop(first, last) as row:
            sums = [code.variable(0, dtype, lanes) for _ in columns]
            with code.loop(starts[row], starts[row + 1]) as at:
                source = rows[at] * width
                if lanes > 1:
                    later = rows[at + max(2, 2 * _AHEAD // (lines + 1))] * width
                    for column in columns[::a_line]:
                        table.prefetch(later + column)
                weight = weights[at].cast(dtype) if weighted else None
                for total, column in zip(sums, columns):
                    term = table.load(source + column, lanes).cast(dtype)
                    total.value = (
                        total.value + term if weight is None else fma(term, weight, total.value)
                    )
            for total, column in zip(sums, columns):
                result.store(row * width + column, total.value, lanes)


def sum_rows(
    starts: np.ndarray, rows: np.ndarray, weights: np.ndarray | None, table: np.ndarray
) -> np.ndarray:
    """Row `i` is the sum of `weights[j] * table[rows[j]]` over `starts[i] <= j < starts[i + 1]`.

    Tasks get equal numbers of terms, and one task adds up a whole row, in order.
    """
    if type(table) is DeviceArray and weights is not None:
        return on_gpu.sum_rows(starts, rows, weights, table)
    if table.dtype.kind == "V":  # bfloat16, which routines cannot compute in.
        terms = gather(table, rows).astype(FLOAT32)
        weights = None if weights is None else weights.astype(FLOAT32)
        return sum_rows(starts, np.arange(rows.size), weights, terms).astype(table.dtype)
    count, width = starts.size - 1, math.prod(table.shape[1:])
    result = allocate((count, *table.shape[1:]), table.dtype)
    if result.size:
        lanes = line_lanes(width, table.dtype)
        lines = min(-(-width // lanes), _MOST_VECTORS)
        share = max(64, 2 * _LINES_A_TASK // (1 + width // lanes))
        _sum_rows(
            *(starts, rows, table if weights is None else weights, table, result, width, share),
            tasks=tasks_for(rows.size + count * _ROW_COST, share),
            lanes=lanes,
            lines=lines,
            weighted=weights is not None,
        )
    return result
