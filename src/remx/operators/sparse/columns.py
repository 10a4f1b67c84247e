"""`matrix.T @ vector` without sorting: the gradient of a linear model."""

import numpy as np

from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64
from remx.kernel.expr import fma
from remx.kernel.routines import Code, Memory
from remx.memory import allocate
from remx.operators.sparse.keys import integers
from remx.operators.sparse.pattern import Pattern
from remx.runtime.routines import routine

_MOST_COLUMNS_TO_A_TERM = 8  # So that time and memory still follow the non-zeros.


def is_narrow(pattern: Pattern, table: np.ndarray) -> bool:
    return (
        type(table) is np.ndarray
        and table.dtype in (FLOAT32, FLOAT64)
        and table.size == pattern.shape[0]
        and pattern.shape[1] < _MOST_COLUMNS_TO_A_TERM * pattern.indices.size
    )


@routine
def _add_to_columns(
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


def sum_columns(
    pattern: Pattern, weights: np.ndarray, vector: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The columns that hold anything, and their rows of the product."""
    columns = pattern.shape[1]
    sums, used = allocate((columns, *vector.shape[1:]), vector.dtype), allocate((columns,), BOOL)
    sums.fill(0)
    used.fill(False)
    _add_to_columns(pattern.starts, pattern.indices, weights, vector, sums, used)
    kept, found = integers(columns), integers(1)
    _keep_used(sums, used, kept, found)
    return kept[: found.item()], sums[: found.item()]
