"""`matrix.T @ table` without sorting the matrix: each term is added to its row of the result."""

import math

import numpy as np

from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from remx.kernel.expr import Expr, fma, minimum, select
from remx.kernel.routines import Code, Memory
from remx.memory import allocate
from remx.operators.sparse.keys import CHUNK, fits_a_table, integers, tasks_for
from remx.operators.sparse.pattern import Pattern
from remx.operators.sparse.rows import line_lanes
from remx.runtime.routines import routine
from remx.threads import thread_count

_WIDEST = 48  # Beyond this, holding a row of the result in registers pays for the sort.
_MOST_TASKS = 8  # Each one looks at every term.
_AHEAD = 32


def needs_no_sort(pattern: Pattern, table: np.ndarray) -> bool:
    return (
        type(table) is np.ndarray
        and table.dtype in (FLOAT32, FLOAT64)
        and 0 < math.prod(table.shape[1:]) <= _WIDEST
        and fits_a_table(pattern.count, pattern.shape[1])
    )


@routine
def _add_to_columns(
    code: Code,
    starts: Memory,
    ranks: Memory,
    weights: Memory,
    table: Memory,
    sums: Memory,
    width: Expr,
    count: Expr,
    share: Expr,
    *,
    lanes: int,
    vectors: int,
) -> None:
    """A task owns `share` rows of `sums`. Those of a row of the matrix come in one run."""
    first = code.task * share
    end = minimum(first + share, count)
    columns = [width - lanes if n == vectors - 1 else n * lanes for n in range(vectors)]
    with code.loop(first, end) as rank:
        for column in columns:
            sums.store(rank * width + column, 0, lanes)
    with code.loop(0, starts.size - 1) as row:
        terms = [table.load(row * width + column, lanes) for column in columns]
        with code.loop(starts[row], starts[row + 1]) as at:
            rank, later = ranks[at], ranks[at + _AHEAD]
            for column in columns:
                sums.prefetch(
                    select((later >= first) & (later < end), later, first) * width + column
                )
            with code.when((rank >= first) & (rank < end)):
                # All are read before any is written, as the last overlaps the one before.
                earlier = [sums.load(rank * width + column, lanes) for column in columns]
                for column, term, total in zip(columns, terms, earlier):
                    sums.store(rank * width + column, fma(term, weights[at], total), lanes)


@routine
def _add_and_mark(
    code: Code,
    starts: Memory,
    columns: Memory,
    weights: Memory,
    vector: Memory,
    sums: Memory,
    used: Memory,
) -> None:
    with code.loop(0, vector.size) as row:
        term = vector[row]
        with code.loop(starts[row], starts[row + 1]) as at:
            column = columns[at]
            used[column], sums[column] = True, fma(term, weights[at], sums[column])


@routine
def _keep_used(code: Code, sums: Memory, used: Memory, kept: Memory, found: Memory) -> None:
    """Move the used sums to the front, without a branch."""
    count = code.variable(0)
    with code.loop(0, used.size) as column:
        place = count.value
        kept[place], sums[place] = column, sums[column]
        count.value = place + used[column].cast(INT64)
    found[0] = count.value


def _sum_scalars(
    pattern: Pattern, weights: np.ndarray, vector: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A linear model's gradient: one number for each column costs less than ranking them."""
    columns = pattern.shape[1]
    sums, used = allocate((columns, *vector.shape[1:]), vector.dtype), allocate((columns,), BOOL)
    sums.fill(0)
    used.fill(False)
    _add_and_mark(pattern.starts, pattern.indices, weights, vector, sums, used)
    kept, found = integers(columns), integers(1)
    _keep_used(sums, used, kept, found)
    return kept[: found.item()], sums[: found.item()]


def sum_columns(
    pattern: Pattern, weights: np.ndarray, table: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns that hold anything, and their rows of the product."""
    if table[0].size == 1:
        return _sum_scalars(pattern, weights, table)
    columns, ranks = pattern.used_columns
    sums, width = allocate((columns.size, *table.shape[1:]), table.dtype), table[0].size
    lanes = line_lanes(width, table.dtype)
    tasks = min(thread_count(), _MOST_TASKS, tasks_for(ranks.size * width, 16 * CHUNK))
    arguments = (
        pattern.starts,
        ranks,
        weights,
        table,
        sums,
        width,
        columns.size,
        -(-columns.size // tasks),
    )
    _add_to_columns(*arguments, tasks=tasks, lanes=lanes, vectors=-(-width // lanes))
    return columns, sums
