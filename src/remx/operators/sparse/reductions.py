"""Rules for sums, means, norms and counts."""

import math
from functools import partial
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph.dtypes import FLOAT64, INT64, is_float
from remx.operators.schema import Attributes
from remx.operators.sparse.arrays import as_dtype, dense, rows_at, sparse, sparse_zeros, zeros
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.operators.sparse.pattern import CSR, DENSE, ROW_SPARSE, Pattern
from remx.operators.sparse.rows import scatter, sum_rows


def _axes(attributes: Attributes, ndim: int) -> tuple[int, ...]:
    if attributes["axis"] in (None, ()):
        return tuple(range(ndim))
    named = P.normalize_axes(attributes["axis"], ndim)
    return tuple(a for a in range(ndim) if (a in named) != bool(attributes.get("exclude")))


def _sums(pattern: Pattern, terms: np.ndarray, axes: tuple[int, ...]) -> np.ndarray:
    """The sums of a csr array's stored terms along `axes`."""
    if len(axes) == 2:
        return terms.sum(keepdims=True)
    if axes == (1,):
        return sum_rows(pattern.starts, np.arange(pattern.count), None, terms)
    columns, starts, order = pattern.by_column
    sums = zeros(pattern.shape[1:], terms.dtype)
    scatter(sums, columns, sum_rows(starts, order, None, terms))
    return sums


def _reduce_elements(name: str, work: Work, x: Any) -> Any:
    (pattern, values), (shape, dtype) = x._parts(), work.specs[0]
    axes = _axes(work.attributes, 2)
    if not axes:
        return NotImplemented
    power = work.attributes["ord"] if name == "norm" else 2 if name == "_square_sum" else 0
    with np.errstate(all="ignore"):
        terms = values.astype(FLOAT64 if is_float(dtype) or name == "norm" else INT64)
        sums = _sums(pattern, abs(terms) ** power if power else terms, axes)
        if name == "mean":
            sums = sums / math.prod(pattern.shape[axis] for axis in axes)
        elif name == "norm" and power == 2:
            sums = np.sqrt(sums)
    return dense(as_dtype(sums, dtype).reshape(shape))


def _reduce_rows(name: str, work: Work, x: Any) -> Any:
    (pattern, values), spec = x._parts(), work.specs[0]
    if not pattern.count:
        return sparse_zeros(ROW_SPARSE, spec) if spec.shape else dense(zeros(*spec))
    if 0 not in _axes(work.attributes, values.ndim):
        return sparse(Pattern(spec.shape, pattern.indices), work.apply(values))
    if name == "mean" and not is_float(spec.dtype):
        return NotImplemented
    result = work.apply(values)
    if name == "mean":
        result *= pattern.count / pattern.shape[0]
    return dense(result)


def _squares_backward(work: Work, wanted: tuple[bool, ...], head: Any, x: Any) -> Any:
    """The gradient is zero in the rows that `x` lacks, and in those that the head does."""
    pattern, values = x._parts()
    if 0 in _axes(work.attributes, values.ndim):
        heads = head._read()
    elif head._pattern is not None and head._pattern.stype == ROW_SPARSE:
        rows, heads = head._parts()
        if not rows.equals(pattern):
            pattern, values = Pattern(pattern.shape, rows.indices), rows_at(x, rows.indices)
    else:
        heads = rows_at(dense(head._read()), pattern.indices)
    if not pattern.count:
        return [sparse_zeros(ROW_SPARSE, x._spec)]
    return [sparse(pattern, work.pull_back(heads, [values], wanted)[0])]


def _reduction(name: str, stypes: Types, attributes: Attributes) -> Method:
    if stypes == (CSR,):
        return Method((DENSE,), partial(_reduce_elements, name))
    forward = partial(_reduce_rows, name)
    if name in ("sum", "mean"):
        return Method((DENSE,), forward)
    by_row = name == "_square_sum" and attributes["axis"] == (1,) and attributes["keepdims"]
    stype = ROW_SPARSE if by_row and not attributes["exclude"] else DENSE
    return Method((stype,), forward, _squares_backward, lambda _: (ROW_SPARSE,))


for _name in "sum", "mean", "norm", "_square_sum":
    rule(_name)(partial(_reduction, _name))


def _count_stored(work: Work, x: Any) -> Any:
    pattern = x._parts()[0]
    counts = _sums(pattern, np.ones(pattern.count, INT64), _axes(work.attributes, 2))
    return dense(counts.reshape(work.specs[0].shape))


@rule("_contrib_getnnz")
def _getnnz(stypes: Types, attributes: Attributes) -> Method | None:
    return Method((DENSE,), _count_stored) if stypes == (CSR,) else None
