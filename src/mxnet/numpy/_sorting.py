"""Sorting, searching, and arrays as sets."""

from typing import Any

import numpy as onp

from mxnet.numpy._arguments import exact, operands
from mxnet.numpy._dispatch import call, is_symbol, is_tensor, operand
from mxnet.numpy._indexing import take
from mxnet.numpy._shapes import concatenate, ravel
from remx.errors import MXNetValueError

__all__ = [
    "argpartition", "argsort", "argwhere", "compress", "count_nonzero", "digitize", "extract",
    "flatnonzero", "in1d", "intersect1d", "isin", "lexsort", "msort", "partition", "searchsorted",
    "setdiff1d", "setxor1d", "sort", "trim_zeros", "union1d", "unique",
]  # fmt: skip


def _check_method(kind: str | None, order: Any) -> None:
    if order is not None:
        raise NotImplementedError("`order` names fields, which these arrays do not have")
    if kind not in (None, "quicksort", "mergesort", "heapsort", "stable", "introselect"):
        raise MXNetValueError(f"there is no kind of sort named {kind!r}")


def sort(a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None) -> Any:
    """A copy in ascending order along `axis`, or flattened if it is None. NaN comes last."""
    _check_method(kind, order)
    return call("_npi_sort", a, axis=axis, is_ascend=True)


def argsort(a: Any, axis: int | None = -1, kind: str | None = None, order: Any = None) -> Any:
    """The positions that sort an array. Equal elements keep their order, whatever the `kind`."""
    _check_method(kind, order)
    return call("_npi_argsort", a, axis=axis, is_ascend=True, dtype="int64")


def msort(a: Any) -> Any:
    """Sort along the first axis."""
    return sort(a, 0)


def argpartition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Any:
    """The positions in the order of `partition`."""
    _check_method(kind, order)
    return call("_npi_partition", a, kth=onp.asarray(kth), axis=axis, positions=True)


def partition(
    a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: Any = None
) -> Any:
    """A copy with the elements of the ranks `kth` in their places, and none greater before them."""
    _check_method(kind, order)
    return call("_npi_partition", a, kth=onp.asarray(kth), axis=axis)


def lexsort(keys: Any, axis: int = -1) -> Any:
    """The positions that sort by the last key, then by the one before it, and so on."""
    arrays = [keys] if is_tensor(keys) else [exact(key) for key in keys]
    if len(arrays) == 1 and not is_tensor(keys):
        arrays *= 2  # A lone input would be read as a stack of keys.
    return call("_npi_lexsort", *arrays, axis=axis)


def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Where each of `v` would go in the vector `a`, which is sorted or which `sorter` sorts."""
    edges = exact(a) if sorter is None else take(exact(a), sorter)
    return call("_npi_searchsorted", edges, exact(v), side=side)


def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    """The number of each element's bin. A bin holds its left edge, or its `right` one."""
    return call("_npi_digitize", exact(x), exact(bins), right=right)


def argwhere(a: Any) -> Any:
    """A row of coordinates for each element that is not zero."""
    a = operand(a)
    rows = call("_npx_nonzero", a)
    return rows if is_symbol(a) or a.ndim else rows[:, :0]


def flatnonzero(a: Any) -> Any:
    """The positions in the flattened array of the elements that are not zero."""
    return ravel(call("_npx_nonzero", ravel(a)))


def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements along `axis`, or in all, are not zero."""
    return (operand(a) != 0).sum(axis, keepdims=keepdims)


def compress(condition: Any, a: Any, axis: int | None = None, out: Any = None) -> Any:
    """The slices along `axis`, or the elements, at which the vector `condition` is true."""
    return take(a, flatnonzero(condition), axis, out=out)


def extract(condition: Any, arr: Any) -> Any:
    """The elements at which `condition` is true, with both flattened."""
    return compress(condition, arr)


def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    """A vector without the zeros at its front (`trim` has 'f') and at its back ('b')."""
    filt, ends = operand(filt), set(trim.lower())
    if not ends <= {"f", "b"}:
        raise MXNetValueError(f"trim is {trim!r}; it must be 'f', 'b' or both")
    seen = (filt != 0).cumsum(0, "int64")
    after_front = (seen > 0) | ("f" not in ends)
    before_back = (seen < count_nonzero(filt)) | (filt != 0) | ("b" not in ends)
    return compress(after_front & before_back, filt, 0)


def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False,
    return_counts: bool = False, axis: int | None = None,
) -> Any:  # fmt: skip
    """The distinct elements, or slices along `axis`, in order.

    Where each first occurs, which of them each of `ar` is, and how often each occurs may follow.
    """
    results = call(
        "_npi_unique",
        ar,
        return_index=return_index,
        return_inverse=return_inverse,
        return_counts=return_counts,
        axis=axis,
    )
    return tuple(results) if isinstance(results, list) else results


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False
) -> Any:
    """Whether each element is among `test_elements`, or is not if `invert`."""
    return call("_npi_isin", exact(element), exact(test_elements), invert=invert)


def in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    """`isin`, flattened."""
    return ravel(isin(ar1, ar2, invert=invert))


def union1d(ar1: Any, ar2: Any) -> Any:
    """The distinct elements of either array, in order."""
    return unique(concatenate(operands(ar1, ar2), None))


def intersect1d(
    ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    """The distinct elements of both arrays, in order, and if asked where each first occurs."""
    ar1, ar2 = operands(ar1, ar2)
    values = unique(ar1)
    shared = extract(isin(values, ar2), values)
    if not return_indices:
        return shared
    found = (unique(x, return_index=True) for x in (ar1, ar2))
    return shared, *(take(first, searchsorted(own, shared)) for own, first in found)


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct elements of `ar1` that `ar2` lacks: sorted, unless `assume_unique`."""
    ar1, ar2 = operands(ar1, ar2)
    values = ar1 if assume_unique else unique(ar1)
    return extract(isin(values, ar2, invert=True), values)


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Any:
    """The distinct elements that are in just one of the arrays, in order."""
    return sort(concatenate([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))
