"""Searching arrays, and treating them as sets."""

from typing import Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import product
from remx.graph.dtypes import BOOL, FLOAT64, INT64, is_float
from remx.operators.attributes import Count, Ints
from remx.operators.numpy.promotion import comparing, numpy_operator, promoted
from remx.operators.registry import operator
from remx.operators.schema import Attributes
from remx.operators.tensor.classic import DTypes, numbered
from remx.primitives import Tensor, sorting


@operator("_npi_partition")
def partition(data: Tensor, *, kth: Ints, axis: int | None = -1, positions: bool = False) -> Tensor:
    """Put the elements of the ranks `kth` in their places, by sorting; or give the `positions`."""
    x = data.reshape(data.size) if axis is None else data
    extent = x.shape[P.normalize_axis(axis or 0, x.ndim)]
    if x.size and not all(-extent <= rank < extent for rank in kth):
        raise MXNetValueError(f"kth is {kth}, but there are {extent} elements")
    return (sorting.argsort if positions else sorting.sort)(x, axis or 0)


@partition.dtypes
def _(inputs: DTypes, outputs: DTypes, *, positions: bool) -> None:
    outputs[0] = INT64 if positions else inputs[0]


@numpy_operator("_npi_lexsort", counted_by="num_args", gives=INT64)
def lexsort(*keys: Tensor, num_args: Count, axis: int = -1) -> Tensor:
    """The order by the last key, then by the one before, and so on. One input holds all keys."""
    if len(keys) == 1:
        keys = tuple(keys[0][number] for number in range(keys[0].shape[0] if keys[0].ndim else 0))
    if not keys or any(key.shape != keys[0].shape for key in keys):
        raise ShapeError("there must be a key or more, all of one shape")
    if not keys[0].ndim:
        return P.constant(0, INT64)
    order = sorting.lexical_order([P.move_axis(key, axis, -1) for key in keys])
    return P.move_axis(order, -1, axis)


@numpy_operator("_npi_searchsorted", gives=INT64)
def searchsorted(a: Tensor, v: Tensor, *, side: Literal["left", "right"] = "left") -> Tensor:
    """Where each of `v` would go in the sorted vector `a`: left or right of its equals."""
    if a.ndim != 1:
        raise ShapeError(f"a has shape {a.shape}; it must be a vector")
    return sorting.search_sorted(*promoted([a, v], comparing), right=side == "right")


@numpy_operator("_npi_digitize", gives=INT64)
def digitize(x: Tensor, bins: Tensor, *, right: bool = False) -> Tensor:
    """The number of the bin of each element, between edges that rise or fall."""
    if bins.ndim != 1:
        raise ShapeError(f"bins has shape {bins.shape}; it must be a vector")
    falls = P.reduce_sum((bins[1:] < bins[:-1]).astype(INT64)) > 0
    edges = P.where(falls, P.flip(bins, [0]), bins)
    edges = P.require(edges, edges[:-1] <= edges[1:], "bins must rise or fall", MXNetValueError)
    found = searchsorted(edges, x, side="left" if right else "right")
    return P.where(falls, bins.size - found, found)


@numpy_operator("_npi_isin", gives=BOOL)
def isin(element: Tensor, test_elements: Tensor, *, invert: bool = False) -> Tensor:
    """Whether each element is among `test_elements`."""
    if not test_elements.size:
        return P.full(element.shape, invert, BOOL)
    x, members = promoted([element, test_elements.reshape(test_elements.size)], comparing)
    members = sorting.sort(members, 0)
    nearest = P.gather(members, sorting.search_sorted(members, x, right=False))
    return (P.not_equal if invert else P.equal)(nearest, x)


def _unique_outputs(attributes: Attributes) -> tuple[str, ...]:
    return numbered(1 + sum(attributes[f"return_{x}"] for x in ("index", "inverse", "counts")))


def _runs(data: Tensor, axis: int | None) -> tuple[Tensor, Tensor, Tensor]:
    """The sorted elements or slices, their order, and which differ from the one before."""
    if axis is None:
        flat = data.reshape(data.size)
        ordered = sorting.sort(flat, 0)
        differs = P.not_equal(ordered[1:], ordered[:-1])
        if is_float(data.dtype):
            differs &= ~P.is_nan(ordered[:-1])
        return ordered, sorting.argsort(flat, 0), differs
    slices = P.move_axis(data, axis, 0)
    rows = slices.reshape(slices.shape[0], product(slices.shape[1:]))
    keys = [rows[:, column] for column in reversed(range(rows.shape[1]))]
    order = sorting.lexical_order(keys) if keys else P.iota(rows.shape[0])
    changes = P.not_equal(P.gather(rows, order[1:]), P.gather(rows, order[:-1]))
    return P.gather(slices, order), order, P.reduce_sum(changes.astype(INT64), 1) > 0


@operator("_npi_unique", outputs=_unique_outputs)
def unique(
    data: Tensor,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    _count: int = 0,
) -> list[Tensor]:
    """The distinct elements, or slices along `axis`, in order.

    Where each first occurs, which of them each of `data` is, and how often each occurs may follow.
    """
    ordered, order, differs = _runs(data, axis)
    is_start = P.pad(differs, [(1, 0)], True)[: order.size]
    starts = sorting.true_positions(is_start, _count)
    results = [P.move_axis(P.gather(ordered, starts), 0, axis or 0)]
    if return_index:
        results.append(P.gather(order, starts))
    if return_inverse:
        numbers = P.cumulative_sum(is_start.astype(INT64), 0) - 1
        results.append(P.scatter(P.zeros_like(order), [order], numbers, accumulate=False))
    if return_counts:
        results.append(P.pad(starts, [(0, 1)], order.size)[1:] - starts)
    return results


@unique.dtypes
def _(inputs: DTypes, outputs: DTypes) -> None:
    outputs[:] = [inputs[0], *[INT64] * (len(outputs) - 1)]


@unique.measure
def _(data: np.ndarray, *, axis: int | None) -> dict[str, Any]:
    if axis is None:
        ordered = np.sort(data.astype(FLOAT64) if data.dtype.kind == "V" else data, None)
        differs = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])
        return {"_count": int(np.count_nonzero(differs)) + bool(data.size)}
    axis = P.normalize_axis(axis, data.ndim)
    return {"_count": np.unique(data, axis=axis).shape[axis]}
