"""Operators that read or replace a regular part of an array."""

from collections.abc import Sequence
from itertools import zip_longest

import remx.primitives as P
from remx.errors import MXNetIndexError, MXNetValueError, ShapeError
from remx.graph import Dim
from remx.operators.attributes import Ints, Scalar
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, Shapes, Solver, like_first
from remx.operators.tensor.classic import refuse_empty, with_sparse
from remx.primitives import Tensor, Value

Bounds = tuple[int | None, ...]


def _slices(begin: Bounds, end: Bounds, step: Bounds, ndim: int) -> tuple[slice, ...]:
    step = () if step == (None,) else step
    if len(begin) != len(end) or len(step) not in (0, len(begin)) or len(begin) > ndim:
        raise MXNetValueError(
            f"begin {begin}, end {end} and any step {step} must be equally long, "
            f"and no longer than the {ndim} axes"
        )
    given = [slice(*bounds) for bounds in zip_longest(begin, end, step)]
    return (*given, *[slice(None)] * (ndim - len(given)))


@operator(*with_sparse("slice"), "crop", "_npi_slice", "_npx_slice")
def slice_(data: Tensor, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Tensor:
    """Give `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`."""
    return data[_slices(begin, end, step, data.ndim)]


@slice_.constraints
def _(solver: Solver, shapes: Shapes, *, begin: Bounds, end: Bounds, step: Bounds) -> None:
    pairs = zip(_slices(begin, end, step, len(shapes.data)), shapes.data)
    sizes = [size if size is UNKNOWN else P.resolve_slice(key, size)[2] for key, size in pairs]
    solver.equal(shapes.output, sizes)


def _span(begin: int, end: int | None, size: Dim) -> tuple[Dim, Dim]:
    start = begin + size if begin < 0 else begin
    stop = size if end is None else end + size if end < 0 else end
    if not (0 <= start < stop <= size or size == 0):
        raise MXNetIndexError(f"{begin} to {end} is not a part of an axis of size {size}")
    return (start, stop) if size else (0, 0)


@operator("slice_axis")
def slice_axis(data: Tensor, *, axis: int, begin: int, end: int | None) -> Tensor:
    """Give the part from `begin` up to `end` along one axis, which must lie inside it."""
    axis = P.normalize_axis(axis, data.ndim)
    return P.slice_axis(data, axis, *_span(begin, end, data.shape[axis]))


@slice_axis.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int, begin: int, end: int | None) -> None:
    sizes = list(shapes.data)
    axis = P.normalize_axis(axis, len(sizes))
    if sizes[axis] is not UNKNOWN:
        start, stop = _span(begin, end, sizes[axis])
        sizes[axis] = stop - start
    solver.equal(shapes.output, sizes)


@operator("slice_like")
def slice_like(data: Tensor, shape_like: Indices, *, axes: Ints = ()) -> Tensor:
    """Cut all axes of `data`, or just `axes`, down to the sizes they have in `shape_like`."""
    if not axes and data.ndim != shape_like.ndim:
        raise ShapeError(f"shapes {data.shape} and {shape_like.shape} differ in rank: give `axes`")
    key = [slice(None)] * data.ndim
    for given in axes or range(data.ndim):
        axis = P.normalize_axis(given, data.ndim)
        size = shape_like.shape[P.normalize_axis(axis, shape_like.ndim)]
        if size > data.shape[axis]:
            raise ShapeError(f"axis {axis} of {data.shape} is shorter than in {shape_like.shape}")
        key[axis] = slice(size)
    return data[tuple(key)]


def with_slice(x: Tensor, key: Sequence[slice], values: Value) -> Tensor:
    """`x` with `values` in place of `x[key]`, where `key` has a slice for each axis."""
    region = x[tuple(key)]
    part = P.broadcast_to(P.unify(x, values)[1], region.shape)
    if region.size == 0:
        return x
    widths, steps = [], []
    for axis, (bounds, extent) in enumerate(zip(key, x.shape)):
        start, step, size = P.resolve_slice(bounds, extent)
        last = start + (size - 1) * step
        if step < 0:
            start, last, part = last, start, P.flip(part, [axis])
        widths.append((start, extent - 1 - last))
        steps.append(abs(step))
    inside = P.pad(P.full(region.shape, True, bool), widths, False, steps)
    return P.where(inside, P.pad(part, widths, 0, steps), x)


@operator("_slice_assign", "_crop_assign", "_npi_slice_assign", constraints=like_first)
def slice_assign(
    lhs: Tensor, rhs: Tensor, *, begin: Bounds, end: Bounds, step: Bounds = ()
) -> Tensor:
    """Give `lhs` with `rhs` in place of the part that `slice` would select."""
    return with_slice(lhs, _slices(begin, end, step, lhs.ndim), rhs)


@operator(
    "_slice_assign_scalar",
    "_crop_assign_scalar",
    "_npi_slice_assign_scalar",
    constraints=like_first,
)
def slice_assign_scalar(
    data: Tensor, *, scalar: Scalar = 0, begin: Bounds, end: Bounds, step: Bounds = ()
) -> Tensor:
    """Give `data` with `scalar` all over the part that `slice` would select."""
    return with_slice(data, _slices(begin, end, step, data.ndim), scalar)


def diagonal(x: Tensor, offset: int, axis1: int, axis2: int) -> Tensor:
    """NumPy's `diagonal`: a strided slice of the matrices laid flat."""
    pair = P.normalize_axes((axis1, axis2), x.ndim)
    matrices = x.transpose((*(axis for axis in range(x.ndim) if axis not in pair), *pair))
    *batch, rows, columns = matrices.shape
    top, left = max(-offset, 0), max(offset, 0)
    length = max(min(rows - top, columns - left), 0)
    start = top * columns + left
    flat = matrices.reshape(*batch, rows * columns)
    return flat[..., start : start + length * (columns + 1) : columns + 1]


def diagonal_matrix(vector: Tensor, offset: int) -> Tensor:
    """The square matrix with `vector` on one diagonal."""
    shape = (vector.size + abs(offset),) * 2
    on_diagonal = P.equal(P.positions(shape, 1) - P.positions(shape, 0), offset)
    return P.where(on_diagonal, P.pad(vector, [(max(offset, 0), max(-offset, 0))]), 0)


@operator("diag")
def diag(data: Tensor, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Make a matrix with a vector on its `k`th diagonal, or read that diagonal off two axes.

    A positive `k` is above the main diagonal. A diagonal that is read becomes the last axis.
    """
    if data.ndim == 1:
        return diagonal_matrix(data, k)
    return refuse_empty(diagonal(data, k, axis1, axis2), f"diagonal {k}")
