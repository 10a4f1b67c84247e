"""Rules for operators that pick and join rows, and the operators that only sparse arrays need."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph.dtypes import FLOAT32, INT64
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.operators.schema import Attributes, Indices
from remx.operators.solver import Shapes, Solver
from remx.operators.sparse.arrays import as_dtype, dense, rows_at, sparse, storage_of, zeros
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.operators.sparse.keys import fits_a_table, group, locate, ranked
from remx.operators.sparse.pattern import CSR, ROW_SPARSE, Pattern, checked_indices, starts_of
from remx.operators.sparse.rows import gather
from remx.operators.tensor.indexing import embedding
from remx.primitives import Tensor
from remx.runtime.array import copied


@operator("_sparse_retain")
def retain(data: Tensor, indices: Indices) -> Tensor:
    """Keep the rows of a row_sparse array that `indices` lists, and drop the others."""
    rows = indices.astype(INT64).reshape(-1)
    listed = P.scatter(P.full(data.shape[:1], 0, INT64), [rows], 1, accumulate=False)
    return P.where(P.along(listed, 0, data.ndim) > 0, data, 0)


@retain.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.output, shapes.data)


@operator("_contrib_SparseEmbedding", constraints=embedding._constraints)
def sparse_embedding(
    data: Indices,
    weight: Tensor,
    *,
    input_dim: Count,
    output_dim: Count,
    dtype: np.dtype = FLOAT32,
    sparse_grad: bool = False,
    deterministic: bool = False,
) -> Tensor:
    """`Embedding` whose gradient is always row_sparse, and always deterministic."""
    return embedding(data, weight, input_dim=input_dim, output_dim=output_dim, sparse_grad=True)


sparse_embedding._dtypes = embedding._dtypes


def distinct_rows(row_ids: Any, limit: int) -> np.ndarray:
    rows = checked_indices(row_ids._read(), limit, "row index")
    return (ranked if fits_a_table(rows.size, limit) else group)(rows, limit)[0]


def retained(x: Any, rows: np.ndarray) -> Any:
    """A row_sparse array that stores just `rows`, which ascend."""
    source = dense(x._read()) if storage_of(x) == CSR else x
    return sparse(Pattern(x._spec.shape, rows), rows_at(source, rows), x._device)


def _retain(work: Work, data: Any, indices: Any) -> Any:
    return retained(data, distinct_rows(indices, data._spec.shape[0]))


def _retain_backward(
    work: Work, wanted: tuple[bool, ...], head: Any, data: Any, indices: Any
) -> Any:
    gradients = [_retain(work, head, indices)] if wanted[0] else []
    return gradients + [dense(zeros(*indices._spec))] * wanted[1]


@rule("_sparse_retain", source=lambda _: True)
def _retaining(stypes: Types, attributes: Attributes) -> Method:
    return Method((ROW_SPARSE,), _retain, _retain_backward, lambda _: (ROW_SPARSE, stypes[1]))


def row_range(x: Any, first: int, last: int) -> Any:
    """A copy of some rows of a csr array."""
    pattern, values = x._parts()
    stored = values[pattern.starts[first] : pattern.starts[last]]
    return sparse(pattern.sliced(first, last), copied(stored), x._device)


def renumbered(pattern: Pattern, columns: np.ndarray) -> tuple[Pattern, np.ndarray]:
    """Keep only `columns`, which ascend. Also gives the positions of the values that remain."""
    places = locate(columns, pattern.indices)
    kept = np.flatnonzero(places >= 0)
    shape = pattern.shape[0], columns.size
    return Pattern.of_elements(shape, pattern.rows[kept], places[kept]), kept


def _slice(work: Work, x: Any) -> Any:
    begin, end = ((*work.attributes[name], None, None) for name in ("begin", "end"))
    shape, wanted = x._spec.shape, work.specs[0].shape
    top, left = (slice(begin[axis], end[axis]).indices(shape[axis])[0] for axis in (0, 1))
    rows = row_range(x, top, top + wanted[0])
    if wanted[1] == shape[1]:
        return rows
    pattern, values = rows._parts()
    columns = pattern.indices - left
    kept = np.flatnonzero((columns >= 0) & (columns < wanted[1]))
    return sparse(Pattern.of_elements(wanted, pattern.rows[kept], columns[kept]), values[kept])


@rule("slice")
def _slicing(stypes: Types, attributes: Attributes) -> Method | None:
    steps = set(attributes["step"] or ())
    return Method((CSR,), _slice) if stypes == (CSR,) and steps <= {None, 1} else None


def taken_rows(x: Any, rows: np.ndarray) -> Any:
    """A copy of some rows of a csr array, in any order."""
    pattern, values = x._parts()
    taken, places = pattern.taken(rows)
    return sparse(taken, gather(values, places), x._device)


def _take(work: Work, x: Any, indices: Any) -> Any:
    if len(indices._spec.shape) != 1:
        return NotImplemented
    rows, count, mode = as_dtype(indices._read(), INT64), x._spec.shape[0], work.attributes["mode"]
    if mode != "raise" and count:
        rows = rows % count if mode == "wrap" else rows.clip(0, count - 1)
    return taken_rows(x, checked_indices(rows, count, "index"))


@rule("take")
def _taking(stypes: Types, attributes: Attributes) -> Method | None:
    return Method((CSR,), _take) if stypes[0] == CSR and attributes["axis"] == 0 else None


def stacked(*inputs: Any) -> Any:
    """The rows of some csr arrays, one after another."""
    patterns, values = zip(*[x._parts() for x in inputs])
    lengths = np.concatenate([np.diff(pattern.starts) for pattern in patterns])
    indices = np.concatenate([pattern.indices for pattern in patterns])
    pattern = Pattern((lengths.size, patterns[0].shape[1]), indices, starts_of(lengths))
    return sparse(pattern, np.concatenate(values), inputs[0]._device)


@rule("Concat")
def _joining(stypes: Types, attributes: Attributes) -> Method | None:
    if set(stypes) == {CSR} and attributes["dim"] == 0:
        return Method((CSR,), lambda _, *inputs: stacked(*inputs))
    return None
