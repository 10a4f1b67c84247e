"""Inserting and deleting slices, differences of neighbours, and curves through samples."""

import math
from typing import Annotated, Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetIndexError, MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Dim, product
from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, is_float
from remx.operators.attributes import Ints
from remx.operators.numpy.promotion import first, floating, numpy_operator
from remx.operators.registry import operator
from remx.operators.schema import Attributes, Indices, When
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor, sorting
from remx.primitives.decompositions import over

Values = Annotated[Tensor | None, When(lambda attributes: attributes["val"] is None)]


def _along(arr: Tensor, axis: int | None) -> tuple[Tensor, int]:
    return (arr.reshape(arr.size), 0) if axis is None else (arr, P.normalize_axis(axis, arr.ndim))


def _position(index: int, extent: Dim, last: Dim) -> Dim:
    if not -extent <= index <= last:
        raise MXNetIndexError(f"index {index} is out of range for an axis of size {extent}")
    return index + extent if index < 0 else index


def _with_rank(values: Tensor, rank: int) -> Tensor:
    """Add or drop leading axes of size 1."""
    if values.ndim > rank:
        return P.drop_axes(values, range(values.ndim - rank))
    return values.reshape((1,) * (rank - values.ndim) + values.shape)


def _slab(values: Tensor, arr: Tensor, axis: int, count: Dim) -> Tensor:
    shape = (*arr.shape[:axis], count, *arr.shape[axis + 1 :])
    return P.broadcast_to(_with_rank(values, arr.ndim), shape)


def _inserted(arr: Tensor, axis: int, places: Tensor, values: Any) -> Tensor:
    """Put values before `places`. At a single place go as many as there are."""
    values = _with_rank(P.constant(values, arr.dtype), arr.ndim)
    if not places.ndim:
        values = P.move_axis(values, 0, axis)
    count = values.shape[axis] if places.size == 1 else places.size
    keys = [2 * P.iota(arr.shape[axis]) + 1, 2 * P.broadcast_to(places, (count,))]
    joined = P.concatenate([arr, _slab(values, arr, axis, count)], axis)
    return P.take(joined, sorting.argsort(P.concatenate(keys, 0), 0), axis)


@numpy_operator("_npi_insert_scalar", gives=first)
def insert_at(
    arr: Tensor,
    values: Values = None,
    *,
    val: float | None = None,
    int_ind: int,
    axis: int | None = None,
) -> Tensor:
    """Put `values`, or the number `val`, before position `int_ind`."""
    arr, axis = _along(arr, axis)
    place = _position(int_ind, arr.shape[axis], arr.shape[axis])
    new = _with_rank(P.constant(val if values is None else values, arr.dtype), arr.ndim)
    new = _slab(P.move_axis(new, 0, axis), arr, axis, new.shape[0])
    before, after = P.slice_axis(arr, axis, 0, place), P.slice_axis(arr, axis, place, None)
    return P.concatenate([before, new, after], axis)


@numpy_operator("_npi_insert_slice", gives=first)
def insert_at_slice(
    arr: Tensor,
    values: Values = None,
    *,
    val: float | None = None,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    axis: int | None = None,
) -> Tensor:
    """Put `values`, or the number `val`, before each position of a slice."""
    arr, axis = _along(arr, axis)
    places = P.iota(arr.shape[axis])[start:stop:step]
    return _inserted(arr, axis, places, val if values is None else values)


@numpy_operator("_npi_insert_tensor", gives=first)
def insert_at_each(
    arr: Tensor, values: Values, obj: Indices, *, val: float | None = None, axis: int | None = None
) -> Tensor:
    """Put `values`, or the number `val`, before each of the positions `obj`."""
    if obj.ndim > 1 or obj.dtype == BOOL:
        raise MXNetValueError(f"obj is {obj.spec}; it must be a position or a vector of them")
    arr, axis = _along(arr, axis)
    places = obj.astype(INT64)
    places = P.where(places < 0, places + arr.shape[axis], places)
    inside = (places >= 0) & (places <= arr.shape[axis])
    places = P.require(places, inside, "a position to insert at is out of range")
    return _inserted(arr, axis, places, val if values is None else values)


def _by_array(attributes: Attributes) -> bool:
    return all(attributes[name] is None for name in ("step", "int_ind", "indices"))


@numpy_operator("_npi_delete", gives=first)
def delete(
    arr: Tensor,
    obj: Annotated[Tensor | None, When(_by_array)] = None,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
    indices: Ints | None = None,
    _count: int = 0,
) -> Tensor:
    """Leave out a slice, the position `int_ind`, the `indices`, or what the array `obj` marks.

    An integer in `obj` that is negative or too large marks nothing.
    """
    arr, axis = _along(arr, axis)
    extent = arr.shape[axis]
    if int_ind is not None:
        place = _position(int_ind, extent, extent - 1)
        parts = P.slice_axis(arr, axis, 0, place), P.slice_axis(arr, axis, place + 1, None)
        return P.concatenate(parts, axis)
    if obj is not None and obj.dtype == BOOL:
        return P.take(arr, sorting.true_positions(~obj, extent - _count), axis)
    if obj is not None:
        places, count = obj.astype(INT64), _count
        places = P.where(places < 0, extent, places)
    elif indices is not None:
        listed = sorted({int(_position(index, extent, extent - 1)) for index in indices})
        places, count = P.constant(np.array(listed, INT64), INT64), len(listed)
    else:
        places = P.iota(extent)[start:stop:step]
        count = places.size
    stays = P.scatter(P.full((extent + 1,), True, BOOL), [places], False, accumulate=False)
    return P.take(arr, sorting.true_positions(stays[:-1], extent - count), axis)


@delete.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int | None, **which: Any) -> None:
    shape = [product(shapes.arr)] if axis is None else list(shapes.arr)
    axis = P.normalize_axis(axis or 0, len(shape))
    extent = shape[axis]
    if _by_array(which) or type(extent) is not int or which["step"] == 0:
        shape[axis] = UNKNOWN
    elif which["step"] is not None:
        shape[axis] -= len(range(extent)[which["start"] : which["stop"] : which["step"]])
    else:
        listed = [which["int_ind"]] if which["indices"] is None else which["indices"]
        shape[axis] -= len({_position(index, extent, extent - 1) for index in listed})
    solver.equal(shapes.output, tuple(shape))


@delete.measure
def _(arr: np.ndarray, obj: np.ndarray | None = None, *, axis: int | None) -> dict[str, int]:
    if obj is None:
        return {}
    extent = arr.size if axis is None else arr.shape[P.normalize_axis(axis, arr.ndim)]
    if obj.dtype == BOOL:
        if obj.shape != (extent,):
            raise ShapeError(f"a mask has shape {obj.shape}, expected ({extent},)")
        return {"_count": int(np.count_nonzero(obj))}
    if obj.size and is_float(obj.dtype):
        raise MXNetTypeError(f"obj has dtype {obj.dtype}; it must hold integers or bools")
    return {"_count": np.unique(obj[(obj >= 0) & (obj.astype(INT64) < extent)]).size}


@numpy_operator("_npi_interp", gives=floating)
def interp(
    x: Tensor,
    xp: Tensor,
    fp: Tensor,
    *,
    left: float | None = None,
    right: float | None = None,
    period: float | None = None,
) -> Tensor:
    """The values at `x` of straight lines between the points `(xp, fp)`, with `xp` rising."""
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ShapeError(f"xp and fp have shapes {xp.shape} and {fp.shape}, not one vector's")
    dtype = floating(x.dtype, xp.dtype, fp.dtype)
    x, xp, fp = (each.astype(FLOAT64) for each in (x, xp, fp))
    if period is not None:
        if not period:
            raise MXNetValueError("period must not be 0")
        x, xp, left, right = x % abs(period), xp % abs(period), None, None
        order = sorting.argsort(xp, 0)
        xp, fp = P.gather(xp, order), P.gather(fp, order)
        xp = P.concatenate([xp[-1:] - abs(period), xp, xp[:1] + abs(period)], 0)
        fp = P.concatenate([fp[-1:], fp, fp[:1]], 0)
    after = sorting.search_sorted(xp, x, right=True)
    (x0, f0), (x1, f1) = ((P.gather(xp, i), P.gather(fp, i)) for i in (after - 1, after))
    offset = P.where(P.equal(x0, x1), 0, x - x0)
    rise = over(f1 - f0, x1 - x0) * offset
    result = f0 + P.where(P.is_nan(rise) & (P.equal(offset, 0) | P.equal(f0, f1)), 0, rise)
    result = result if left is None else P.where(x < xp[0], left, result)
    result = result if right is None else P.where(x > xp[-1], right, result)
    return P.where(P.is_nan(x), np.nan, result).astype(dtype)


def _cosine_window(name: str, *terms: float) -> None:
    def window(*, M: int, ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
        if M <= 1:
            return P.full((max(M, 0),), 1, dtype)
        angle = (2 * P.iota(M) - (M - 1)).astype(FLOAT64) * (math.pi / (M - 1))
        waves = [term * P.cos(number * angle) for number, term in enumerate(terms)]
        return sum(waves[1:], waves[0]).astype(dtype)

    doc = f"The {name.title()} window of `M` points: a sum of cosines with the weights {terms}."
    operator(f"_npi_{name}", doc=doc)(window)


_cosine_window("hanning", 0.5, 0.5)
_cosine_window("hamming", 0.54, 0.46)
_cosine_window("blackman", 0.42, 0.5, 0.08)
