"""Rules for matrix products and embeddings."""

from functools import partial
from typing import Any

import numpy as np

from remx.operators.schema import Attributes
from remx.operators.sparse.arrays import as_dtype, converted, dense, rows_at, sparse, zeros
from remx.operators.sparse.columns import needs_no_sort, sum_columns
from remx.operators.sparse.dispatch import Method, Types, Work, rule, unavailable, warn_of_fallback
from remx.operators.sparse.keys import group
from remx.operators.sparse.pattern import CSR, DENSE, ROW_SPARSE, Pattern, checked_indices
from remx.operators.sparse.rows import gather, sum_rows


def multiply(matrix: Any, other: Any, transposed: bool) -> Any:
    """`matrix @ other`, dense, or `matrix.T @ other`, row_sparse. `matrix` is csr."""
    pattern, values = matrix._parts()
    values = as_dtype(values, other._spec.dtype)
    if other._pattern is None or other._pattern.stype == CSR:
        table, held = other._read_in_place(), None
    else:
        held, table = other._parts()
    if transposed:
        if held is not None and not held.is_full:
            table = other._read()  # It has no more rows than `indptr` has entries.
        if needs_no_sort(pattern, table):
            columns, sums = sum_columns(pattern, values, table)
        else:
            columns, starts, order = pattern.by_column
            sums = sum_rows(starts, pattern.rows_by_column, gather(values, order), table)
        return sparse(Pattern((pattern.shape[1], *table.shape[1:]), columns), sums)
    if held is None or held.is_full:
        return dense(sum_rows(pattern.starts, pattern.indices, values, table), other._device)
    columns, ranks = pattern.used_columns
    if not np.array_equal(columns, held.indices):
        table = rows_at(other, columns)
    return dense(sum_rows(pattern.starts, ranks, values, table))


def _transposed(x: Any) -> Any:
    return dense(x._read().T.copy())


def _sparse_by_any(work: Work, lhs: Any, rhs: Any) -> Any:
    if work.attributes["transpose_b"]:
        if len(rhs._spec.shape) > 2:
            return NotImplemented
        if rhs._pattern is not None:
            warn_of_fallback("dot", (lhs, rhs))
        rhs = _transposed(rhs)
    elif rhs._pattern is not None and rhs._pattern.stype == CSR:
        warn_of_fallback("dot", (lhs, rhs))
    if rhs._spec.dtype != work.specs[0].dtype:
        return NotImplemented
    return multiply(lhs, rhs, work.attributes["transpose_a"])


def _sparse_by_any_backward(
    work: Work, wanted: tuple[bool, ...], head: Any, lhs: Any, rhs: Any
) -> Any:
    if wanted[0]:
        return NotImplemented
    gradient = multiply(lhs, head, not work.attributes["transpose_a"])
    return [_transposed(gradient) if work.attributes["transpose_b"] else gradient]


def _dense_by_sparse(work: Work, lhs: Any, rhs: Any) -> Any:
    """`(rhs.T @ lhs.T).T`. Each row of the result stores the columns that `rhs` uses."""
    if len(lhs._spec.shape) != 2 or lhs._spec.dtype != work.specs[0].dtype:
        return NotImplemented
    flipped = lhs if work.attributes["transpose_a"] else _transposed(lhs)
    product = multiply(rhs, flipped, not work.attributes["transpose_b"])
    if product._pattern is None or _result_type((DENSE, CSR), work.attributes) == DENSE:
        return _transposed(product)
    (used, values), shape = product._parts(), work.specs[0].shape
    starts = np.arange(shape[0] + 1) * used.count
    return sparse(Pattern(shape, np.tile(used.indices, shape[0]), starts), values.T.flatten())


def _dense_by_sparse_backward(
    work: Work, wanted: tuple[bool, ...], head: Any, lhs: Any, rhs: Any
) -> Any:
    if wanted[1]:
        return NotImplemented
    gradient = multiply(rhs, _transposed(head), work.attributes["transpose_b"])
    return [converted(gradient, DENSE) if work.attributes["transpose_a"] else _transposed(gradient)]


def _result_type(stypes: Types, attributes: Attributes) -> str:
    if attributes["forward_stype"] is not None:
        return attributes["forward_stype"]
    if attributes["transpose_a"]:
        by_rows = stypes[0] == CSR and stypes[1] != CSR and not attributes["transpose_b"]
        return ROW_SPARSE if by_rows else DENSE
    return CSR if stypes == (DENSE, CSR) else DENSE


@rule("dot", source=lambda attributes: attributes["forward_stype"] not in (None, DENSE))
def _dot(stypes: Types, attributes: Attributes) -> Method:
    results = (_result_type(stypes, attributes),)
    if stypes[0] == CSR:
        gradient = DENSE if attributes["transpose_a"] or attributes["transpose_b"] else ROW_SPARSE
        return Method(results, _sparse_by_any, _sparse_by_any_backward, lambda _: (DENSE, gradient))
    if stypes == (DENSE, CSR):
        return Method(results, _dense_by_sparse, _dense_by_sparse_backward)
    return Method(results, unavailable)


def _looked_up(data: Any, weight: Any, strict: bool) -> np.ndarray:
    values, rows = data._read(), weight._spec.shape[0]
    if not strict:
        values = np.clip(np.nan_to_num(values.astype(np.float64)), 0, rows - 1)
    return checked_indices(values, rows, "index")


def _embed(strict: bool, work: Work, data: Any, weight: Any) -> Any:
    rows = rows_at(weight, _looked_up(data, weight, strict))
    return dense(rows.reshape(work.specs[0].shape))


def _embed_backward(
    strict: bool, work: Work, wanted: tuple[bool, ...], head: Any, data: Any, weight: Any
) -> Any:
    gradients = [dense(zeros(*data._spec))] if wanted[0] else []
    if wanted[1]:
        shape = weight._spec.shape
        rows, starts, order = group(_looked_up(data, weight, strict), shape[0])
        sums = sum_rows(starts, order, None, head._read().reshape(order.size, shape[1]))
        gradients.append(sparse(Pattern(shape, rows), sums))
    return gradients


def _embedding(stypes: Types, sparse_grad: bool) -> Method | None:
    if stypes[1] == CSR:
        return None
    forward, backward = partial(_embed, sparse_grad), partial(_embed_backward, sparse_grad)
    gradients = DENSE, ROW_SPARSE if sparse_grad else DENSE
    return Method((DENSE,), forward, backward, lambda _: gradients)


rule("Embedding", source=lambda attributes: attributes["sparse_grad"])(
    lambda stypes, attributes: _embedding(stypes, attributes["sparse_grad"])
)
rule("_contrib_SparseEmbedding", source=lambda _: True)(lambda stypes, _: _embedding(stypes, True))
