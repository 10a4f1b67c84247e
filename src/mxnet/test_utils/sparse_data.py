"""Random NDArrays of any storage type."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.context import Context
from mxnet.test_utils.dense_data import assign_each, random_arrays

__all__ = [
    "create_sparse_array", "create_sparse_array_zd", "rand_ndarray", "rand_sparse_ndarray",
    "shuffle_csr_column_indices",
]  # fmt: skip

type Modifier = Callable[[Any], Any] | None


def _uniform_pattern(rows: int, columns: int, stored: int) -> tuple[np.ndarray, np.ndarray]:
    generator = np.random.default_rng(np.random.randint(2**31))
    flat = np.sort(generator.choice(rows * columns, stored, replace=False))
    return np.searchsorted(flat, np.arange(rows + 1) * columns), flat % max(columns, 1)


def _power_law_pattern(rows: int, columns: int, stored: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row fills twice the columns of the one before while elements last, and at least one."""
    if stored < 2 * rows:
        raise ValueError(
            f"a power law needs 2 elements for each of {rows} rows, not {stored} in all"
        )
    counts, spare, width = np.ones(rows, np.int64), stored - rows, 1
    for row in range(rows):
        width = min(2 * width, columns)
        counts[row] += min(width - 1, spare)
        spare -= int(counts[row]) - 1
    for row in reversed(range(rows)):  # At a high density, doubling leaves elements over.
        extra = min(columns - int(counts[row]), spare)
        counts[row] += extra
        spare -= extra
    indptr = np.concatenate([[0], np.cumsum(counts)])
    return indptr, np.arange(indptr[-1]) - np.repeat(indptr[:-1], counts)


_PATTERNS = {"uniform": _uniform_pattern, "powerlaw": _power_law_pattern}


def _order_within_rows(indptr: np.ndarray) -> np.ndarray:
    row_of = np.repeat(np.arange(len(indptr) - 1), np.diff(indptr))
    return np.lexsort((np.random.random(len(row_of)), row_of))


def shuffle_csr_column_indices(csr: Any) -> None:
    """Store each row of a SciPy CSR matrix in random order. The matrix keeps its value."""
    order = _order_within_rows(csr.indptr)
    csr.indices[:], csr.data[:] = csr.indices[order], csr.data[order]
    csr.has_sorted_indices = False


def rand_sparse_ndarray(
    shape: Sequence[int],
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Sequence[int] | None = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """A sparse array and its parts: `(values, rows)` or, for csr, `(indptr, indices, data)`.

    The stored values are `data_init`, or else random in [0, 1), passed through `modifier_func`.
    A share `density` of them is stored, or for row_sparse the rows `rsp_indices`. The
    `distribution` of the positions is "uniform" or, for csr, "powerlaw".
    """
    density = np.random.random() if density is None else density
    dtype, distribution = np.float32 if dtype is None else dtype, distribution or "uniform"
    if not 0 <= density <= 1:
        raise ValueError(f"density is {density}; it must be between 0 and 1")
    if distribution not in _PATTERNS or (stype != "csr" and distribution != "uniform"):
        raise ValueError(f"{stype} arrays have no distribution {distribution!r}")

    def values(*sizes: int) -> np.ndarray:
        drawn = np.random.random(sizes) if data_init is None else np.full(sizes, data_init)
        return assign_each(drawn, modifier_func).astype(dtype)

    options = {"shape": tuple(shape), "dtype": dtype, "ctx": ctx}
    if stype == "row_sparse":
        chosen = np.flatnonzero(np.random.random(shape[0]) < density)
        rows = chosen if rsp_indices is None else np.unique(np.asarray(rsp_indices, np.int64))
        parts = values(len(rows), *shape[1:]), rows
        return mx.nd.sparse.row_sparse_array(parts, **options), parts
    if stype != "csr" or len(shape) != 2:
        raise ValueError(f"there is no sparse array of type {stype!r} and shape {shape}")
    height, width = shape
    indptr, indices = _PATTERNS[distribution](height, width, round(height * width * density))
    if shuffle_csr_indices:
        indices = indices[_order_within_rows(indptr)]
    matrix = mx.nd.sparse.csr_matrix((values(len(indices)), indices, indptr), **options)
    return matrix, (matrix.indptr, matrix.indices, matrix.data)


def rand_ndarray(
    shape: Sequence[int],
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> Any:
    """A standard normal NDArray, or a sparse one from `rand_sparse_ndarray`."""
    if stype == "default":
        values = assign_each(random_arrays(shape), modifier_func)
        return mx.nd.array(values, ctx, np.float32 if dtype is None else dtype)
    return rand_sparse_ndarray(
        shape,
        stype,
        density,
        dtype,
        distribution,
        None,
        None,
        modifier_func,
        shuffle_csr_indices,
        ctx,
    )[0]


def create_sparse_array(
    shape: Sequence[int],
    stype: str,
    data_init: float | None = None,
    rsp_indices: Sequence[int] | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """The array alone from `rand_sparse_ndarray`."""
    return rand_sparse_ndarray(
        shape,
        stype,
        density,
        dtype,
        None,
        data_init,
        rsp_indices,
        modifier_func,
        shuffle_csr_indices,
    )[0]


def create_sparse_array_zd(
    shape: Sequence[int],
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Sequence[int] | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """As `create_sparse_array`, but a row_sparse array stores only the rows `rsp_indices`."""
    share = 0.0 if stype == "row_sparse" else density
    return create_sparse_array(
        shape, stype, data_init, rsp_indices, dtype, modifier_func, share, shuffle_csr_indices
    )
