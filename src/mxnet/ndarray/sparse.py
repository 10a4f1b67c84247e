"""Sparse arrays, and the operators that MXNet lists for them."""

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._wrappers import BINARY
from mxnet.context import Context, usable
from mxnet.ndarray import creation
from mxnet.ndarray.conversion import checked_dtype, checked_stype, numpy_values
from mxnet.ndarray.ndarray import NDArray, wrappers
from mxnet.ndarray.sparse_arrays import BaseSparseNDArray, CSRNDArray, RowSparseNDArray, combine
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import INT64, DType
from remx.operators.sparse.arrays import sparse
from remx.operators.sparse.keys import group
from remx.operators.sparse.pattern import CSR, ROW_SPARSE, Pattern, check_indices, check_shape
from remx.operators.sparse.rows import sum_rows

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.ndarray.sparse import *  # noqa: F403


def zeros(
    stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any
) -> NDArray:
    """An array of zeros of a storage type, float32 by default."""
    return creation.zeros(shape, ctx, dtype, checked_stype(stype), **kwargs)


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """An array of a storage type, whose values are yet to be written."""
    return creation.empty(shape, ctx, dtype, checked_stype(stype))


def is_scipy(source: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(source)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> BaseSparseNDArray:
    """A copy of a sparse array, or of a SciPy sparse matrix. `dtype` defaults to the source's."""
    if isinstance(source_array, BaseSparseNDArray):
        return creation.array(source_array, ctx, dtype)  # type: ignore[return-value]
    if not is_scipy(source_array):
        raise MXNetValueError(
            f"the source must be sparse, not {type(source_array).__name__}; "
            "use csr_matrix or row_sparse_array for dense values"
        )
    matrix = source_array.tocsr()
    parts = matrix.data, matrix.indices, matrix.indptr
    return sparse(*csr_matrix(parts, matrix.shape, dtype=dtype)._parts(), usable(ctx))


def _dtype_for(source: Any, dtype: Any) -> DType:
    has_own = isinstance(source, NDArray | np.ndarray) or is_scipy(source)
    return checked_dtype(source.dtype if dtype is None and has_own else dtype)


def _own_copy(source: Any, dtype: DType) -> np.ndarray:
    return np.array(numpy_values(source, dtype), order="C")


def _flat(name: str, source: Any, dtype: DType = INT64) -> np.ndarray:
    values = _own_copy(source, dtype)
    if values.ndim != 1:
        raise ShapeError(f"{name} must have one axis, not shape {values.shape}")
    return values


def _extent(indices: np.ndarray) -> int:
    if not indices.size:
        raise ShapeError("the shape cannot be inferred from no indices; pass `shape`")
    return int(indices.max()) + 1


def _built(
    shape: Any, values: np.ndarray, indices: np.ndarray, indptr: np.ndarray | None, ctx: Any
) -> Any:
    """The indices are checked at first use, so that `check_format` can report on them."""
    pattern = Pattern(creation.checked_shape(shape), indices, indptr, canonical=False)
    check_shape(pattern.stype, pattern.shape)
    if not (values.size or indices.size):
        values = values.reshape(pattern.values_shape)
    if values.shape != pattern.values_shape:
        raise ShapeError(
            f"data has shape {values.shape}, but {indices.size} indices in a {pattern.stype} array "
            f"of shape {pattern.shape} need {pattern.values_shape}"
        )
    return sparse(pattern, values, usable(ctx))


def _from_whole(stype: str, source: Any, shape: Any, ctx: Any, dtype: Any) -> Any:
    """From a shape, or from an array of any kind."""
    if isinstance(source, tuple):
        result = zeros(stype, source, ctx, dtype)
    else:
        result = creation.array(source, ctx, _dtype_for(source, dtype))
    if shape is not None and creation.checked_shape(shape) != result.shape:
        raise ShapeError(f"`shape` is {shape}, but the source has shape {result.shape}")
    return result if result.stype == stype else result.tostype(stype)


def csr_matrix(
    arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None
) -> CSRNDArray:
    """A csr array.

    Args:
        arg1: `(data, indices, indptr)`; `(data, (rows, columns))`, where repeated entries add up;
            a dense, sparse or SciPy array; or the shape of an array of zeros.
        shape: By default the smallest that holds the indices.
        dtype: By default that of the data, or float32 for lists.
    """
    if isinstance(arg1, tuple) and len(arg1) == 3:
        data, indices, indptr = arg1
        values = _flat("data", data, _dtype_for(data, dtype))
        indices, indptr = _flat("indices", indices), _flat("indptr", indptr)
        shape = (indptr.size - 1, _extent(indices)) if shape is None else shape
        return _built(shape, values, indices, indptr, ctx)
    if isinstance(arg1, tuple) and len(arg1) == 2 and isinstance(arg1[1], tuple | list):
        data, (rows, columns) = arg1
        values = _flat("data", data, _dtype_for(data, dtype))
        rows, columns = _flat("rows", rows), _flat("columns", columns)
        if not values.size == rows.size == columns.size:
            raise ShapeError("data, rows and columns must have the same length")
        shape = (_extent(rows), _extent(columns)) if shape is None else shape
        check_shape(CSR, shape := creation.checked_shape(shape))
        check_indices(rows, shape[0], "row index")
        check_indices(columns, shape[1], "column index")
        keys, starts, order = group(rows * shape[1] + columns, shape[0] * shape[1])
        sums = sum_rows(starts, order, None, values)
        return sparse(Pattern.of_keys(CSR, shape, keys), sums, usable(ctx))
    return _from_whole(CSR, arg1, shape, ctx, dtype)


def row_sparse_array(
    arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None
) -> RowSparseNDArray:
    """A row_sparse array.

    Args:
        arg1: `(data, indices)`; a dense or sparse array; or the shape of an array of zeros.
        shape: By default the smallest that holds the indices.
        dtype: By default that of the data, or float32 for lists.
    """
    is_pair = isinstance(arg1, tuple) and len(arg1) == 2
    if not is_pair or all(isinstance(size, int | np.integer) for size in arg1):
        return _from_whole(ROW_SPARSE, arg1, shape, ctx, dtype)
    values, indices = _own_copy(arg1[0], _dtype_for(arg1[0], dtype)), _flat("indices", arg1[1])
    shape = (_extent(indices), *values.shape[1:]) if shape is None else shape
    return _built(shape, values, indices, None, ctx)


def _binary(name: str) -> Callable[[Any, Any], Any]:
    on_numbers = wrappers.binary(name)

    def function(lhs: Any, rhs: Any) -> Any:
        if isinstance(lhs, NDArray) or isinstance(rhs, NDArray):
            return combine(name, lhs, rhs)
        return on_numbers(lhs, rhs)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Give {BINARY[name][-1]} of arrays or numbers, sparse where it can be."
    return function


add, subtract, multiply, divide = map(_binary, ("add", "subtract", "multiply", "divide"))
