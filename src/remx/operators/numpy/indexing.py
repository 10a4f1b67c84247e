"""Operators that read or write at positions held in arrays, or marked by a mask."""

import json
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetIndexError, MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import BOOL, INT64
from remx.operators.attributes import Scalar
from remx.operators.numpy.promotion import first, numpy_operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, Shapes, Solver, like_first
from remx.operators.tensor.binary import truth
from remx.operators.tensor.indexing import placed
from remx.operators.tensor.repeating import Sizes
from remx.primitives import Tensor
from remx.primitives.sorting import argsort


@numpy_operator("_npi_take", gives=first)
def take(
    a: Tensor, indices: Indices, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip"
) -> Tensor:
    """Give the slices of `a` at `indices` along `axis`. `mode` treats indices that lie outside."""
    size = a.shape[P.normalize_axis(axis, a.ndim)]
    inside = P.checked_indices(indices, size) if mode == "raise" else placed(indices, size, mode)
    return P.take(a, inside, axis)


@numpy_operator("_npi_take_along_axis", gives=first)
def take_along_axis(arr: Tensor, indices: Indices, *, axis: int | None = -1) -> Tensor:
    """Pick from each row along `axis` at the positions in the same row of `indices`."""
    x, axis = (arr.reshape(arr.size), 0) if axis is None else (arr, axis)
    size = x.shape[P.normalize_axis(axis, x.ndim)]
    return P.take_along_axis(x, P.checked_indices(indices, size), axis)


def _parsed_key(text: str, arrays: Sequence[Tensor]) -> list[Any]:
    given = iter(arrays)

    def part(item: Any) -> Any:
        if type(item) is list:
            return slice(*item)
        if item is None or type(item) is int:
            return item
        return Ellipsis if item == "..." else next(given)

    try:
        return [part(item) for item in json.loads(text)]
    except ValueError, TypeError, StopIteration:
        raise MXNetValueError(f"{text!r:.100} is not an index for {len(arrays)} arrays") from None


def _indexed(x: Tensor, key: list[Any]) -> Tensor:
    if not any(isinstance(part, Tensor) for part in key):
        return x[tuple(key)]
    picks = [i for i, part in enumerate(key) if isinstance(part, Tensor | int)]
    adjacent = picks[-1] - picks[0] == len(picks) - 1
    x = x[tuple(slice(None) if i in picks else part for i, part in enumerate(key))]
    # An index after the ellipsis counts its axis from the end.
    ellipsis = next((i for i, part in enumerate(key) if part is Ellipsis), len(key))
    axes = [i if i < ellipsis else x.ndim - len(key) + i for i in picks]
    indices = [key[i] if isinstance(key[i], Tensor) else P.constant(key[i], INT64) for i in picks]
    if any(index.dtype == BOOL for index in indices):
        raise MXNetIndexError("a mask in a graph must be known as one: write mask.astype('bool')")
    rest = [axis for axis in range(x.ndim) if axis not in axes]
    checked = [P.checked_indices(index, x.shape[axis]) for index, axis in zip(indices, axes)]
    taken = P.gather(P.transpose(x, axes + rest), *checked)
    new, before = taken.ndim - len(rest), axes[0] if adjacent else 0
    order = *range(new, new + before), *range(new), *range(new + before, taken.ndim)
    return P.transpose(taken, order)


@numpy_operator("_npi_getitem", gives=first)
def getitem(data: Tensor, *indices: Indices, key: str) -> Tensor:
    """Give `data[key]`. In the JSON list `key`, a list is a slice and "array" the next input."""
    return _indexed(data, _parsed_key(key, indices))


@numpy_operator("_npi_setitem", gives=first, constraints=like_first)
def setitem(data: Tensor, value: Indices, *indices: Indices, key: str) -> Tensor:
    """Give `data` with `value` written where `_npi_getitem` would read."""
    where = _indexed(P.iota(*data.shape), _parsed_key(key, indices))
    values = value.reshape(value.shape[max(value.ndim - where.ndim, 0) :]).astype(data.dtype)
    return P.scatter(data.reshape(data.size), [where], values, accumulate=False).reshape(data.shape)


def _coordinates(flat: Tensor, shape: Sequence[Any]) -> list[Tensor]:
    return [flat // stride % size for stride, size in zip(P.dense_strides(tuple(shape)), shape)]


@numpy_operator("_npx_nonzero", "_npi_nonzero", gives=INT64)
def nonzero(x: Tensor, *, _count: int = 0) -> Tensor:
    """Give the index of each element that is not zero, as one row."""
    found = argsort(P.equal(x, 0).reshape(x.size), 0)[:_count]
    return P.stack(_coordinates(found, x.shape or (1,)), 1)


@nonzero.measure
def _(x: np.ndarray) -> dict[str, int]:
    return {"_count": int(np.count_nonzero(x))}


@nonzero.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.output, (UNKNOWN, max(len(shapes.x), 1)))


@numpy_operator("_npi_unravel_index", gives=INT64)
def unravel_index(indices: Tensor, *, shape: Sizes) -> Tensor:
    """Turn positions in a flattened array into indices, stacked on a new first axis."""
    flat = indices.astype(INT64)
    inside = (flat >= 0) & (flat < product(shape))
    flat = P.require(flat, inside, "an index is out of range", MXNetValueError)
    return P.stack(_coordinates(flat, shape)) if shape else P.full((0, *flat.shape), 0, INT64)


def _aligned(mask: Tensor, data: Tensor, start: int) -> Tensor:
    if start < 0 or data.shape[start : start + mask.ndim] != mask.shape:
        raise ShapeError(f"a mask of shape {mask.shape} does not fit axis {start} of {data.shape}")
    return truth(mask).reshape(*mask.shape, *[1] * (data.ndim - start - mask.ndim))


@numpy_operator("_npi_boolean_mask_assign_scalar", gives=first, constraints=like_first)
def assign_number(data: Tensor, mask: Indices, *, value: Scalar, start_axis: int = 0) -> Tensor:
    """Give `data` with `value` where `mask`, which covers the axes from `start_axis`, is set."""
    return P.where(_aligned(mask, data, start_axis), value, data)


@numpy_operator("_npi_boolean_mask_assign_tensor", gives=first, constraints=like_first)
def assign_array(data: Tensor, mask: Indices, value: Indices, *, start_axis: int = 0) -> Tensor:
    """Give `data` with the slices of `value`, in order, in the places that `mask` marks."""
    marked = _aligned(mask, data, start_axis)
    rank = data.ndim - mask.ndim + 1
    values = value.reshape(*[1] * (rank - value.ndim), *value.shape).astype(data.dtype)
    count = values.shape[start_axis]
    flags = marked.reshape(mask.size).astype(INT64)
    if count != 1:
        fits = P.equal(P.reduce_sum(flags), count)
        data = P.require(data, fits, "there is not one value for each marked place", ShapeError)
    if count == 0:
        return data
    turns = (P.cumulative_sum(flags, 0) - 1).reshape(mask.shape)
    return P.where(marked, P.broadcast_to(P.take(values, turns, start_axis), data.shape), data)
