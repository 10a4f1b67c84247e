"""Operators that combine the elements along some axes. No axes at all is `axis=()`."""

from collections.abc import Callable
from typing import Annotated

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.graph import product
from remx.graph.dtypes import BOOL, FLOAT64, INT64, DType, is_float
from remx.operators.attributes import AtLeast, Ints
from remx.operators.numpy.promotion import accumulating, floating, numpy_operator, promote
from remx.operators.tensor.binary import truth
from remx.operators.tensor.creation import Number
from remx.operators.tensor.slicing import diagonal
from remx.primitives import Tensor
from remx.primitives.special import cumulative_product


def _axes(axis: Ints | None, x: Tensor) -> Ints:
    return () if not x.ndim and axis in ((0,), (-1,)) else P.normalize_axes(axis, x.ndim)


def _terms(a: Tensor, dtype: DType) -> Tensor:
    """`a`, ready to be accumulated into `dtype` with nothing lost on the way."""
    return a.astype(promote(a.dtype, dtype) if is_float(dtype) else dtype)


def _total(
    names: tuple[str, ...],
    function: Callable[..., Tensor],
    combine: P.Elementwise,
    what: str,
) -> None:
    def body(
        a: Tensor,
        *,
        axis: Ints | None = None,
        dtype: np.dtype | None = None,
        keepdims: bool = False,
        initial: Number | None = None,
    ) -> Tensor:
        dtype = accumulating(a.dtype) if dtype is None else dtype
        total = function(_terms(a, dtype), _axes(axis, a), keepdims)
        return (total if initial is None else combine(total, initial)).astype(dtype)

    doc = f"Give {what} along `axis`, or of all elements. Integers and bools give 64 bits."
    numpy_operator(*names, gives=accumulating, doc=doc)(body)


_total(("_np_sum",), P.reduce_sum, P.add, "the sum")
_total(("_np_prod", "_np_product"), P.reduce_prod, P.multiply, "the product")


def _extreme(name: str, function: Callable[..., Tensor], combine: P.Elementwise, word: str) -> None:
    def body(
        a: Tensor,
        *,
        axis: Ints | None = None,
        keepdims: bool = False,
        initial: Number | None = None,
    ) -> Tensor:
        axes = _axes(axis, a)
        if initial is None:
            return function(a, axes, keepdims)
        if any(a.shape[axis] == 0 for axis in axes):
            return P.full(P.reduce_sum(a, axes, keepdims).shape, initial, a.dtype)
        return combine(function(a, axes, keepdims), initial)

    doc = f"Give the {word} element along `axis`, or of all. A NaN among them gives NaN."
    numpy_operator(f"_np_{name}", f"_np_a{name}", doc=doc)(body)


_extreme("max", P.reduce_max, P.maximum, "greatest")
_extreme("min", P.reduce_min, P.minimum, "least")


@numpy_operator("_np_any", "_np_sometrue", gives=BOOL)
def any_(data: Tensor, *, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    """Give whether any element along `axis`, or of the whole array, is not zero."""
    return P.reduce_sum(truth(data), _axes(axis, data), keepdims)


@numpy_operator("_np_all", gives=BOOL)
def all_(data: Tensor, *, axis: Ints | None = None, keepdims: bool = False) -> Tensor:
    """Give whether no element along `axis`, or of the whole array, is zero."""
    return ~any_(P.equal(data, 0), axis=axis, keepdims=keepdims)


def _position(name: str, function: Callable[..., Tensor], word: str) -> None:
    def body(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return function(data, _axes(None if axis is None else (axis,), data), keepdims)

    doc = f"Give the position of the first {word} element, or NaN, along `axis` or laid flat."
    numpy_operator(f"_npi_{name}", gives=INT64, doc=doc)(body)


_position("argmax", P.argmax, "greatest")
_position("argmin", P.argmin, "least")


def _wide(a: Tensor, dtype: DType) -> Tensor:
    return a.astype(FLOAT64) if dtype == FLOAT64 or not is_float(dtype) else P.widen(a)


@numpy_operator("_npi_mean", gives=floating)
def mean(
    a: Tensor,
    *,
    axis: Ints | None = None,
    dtype: np.dtype | None = None,
    keepdims: bool = False,
    initial: Number | None = None,
) -> Tensor:
    """Give the mean along `axis`, or of all elements. Integers and bools give float32."""
    if initial is not None:
        raise MXNetValueError("a mean has no `initial` value")
    dtype = floating(a.dtype) if dtype is None else dtype
    axes = _axes(axis, a)
    if is_float(dtype) or is_float(a.dtype):
        return P.mean(_wide(a, dtype), axes, keepdims).astype(dtype)
    total = P.reduce_sum(a.astype(dtype), axes, keepdims)  # As in NumPy, `dtype` holds the sum too.
    return (total.astype(FLOAT64) / product(a.shape[i] for i in axes)).astype(dtype)


def _spread(name: str, finish: Callable[[Tensor], Tensor], what: str) -> None:
    def body(
        a: Tensor,
        *,
        axis: Ints | None = None,
        dtype: np.dtype | None = None,
        ddof: Number = 0,
        keepdims: bool = False,
    ) -> Tensor:
        dtype = floating(a.dtype) if dtype is None else dtype
        x, axes = _wide(a, dtype), _axes(axis, a)
        deviation = x - P.mean(x, axes, True)
        freedom = P.maximum(P.constant(product(x.shape[i] for i in axes), x.dtype) - ddof, 0)
        return finish(P.reduce_sum(deviation * deviation, axes, keepdims) / freedom).astype(dtype)

    doc = f"Give the {what} along `axis`, or of all elements, dividing by the count less `ddof`."
    numpy_operator(f"_npi_{name}", gives=floating, doc=doc)(body)


def _root(variance: Tensor) -> Tensor:
    """Where all elements are equal the gradient is zero, as for a norm."""
    flat = P.equal(variance, 0)
    return P.where(flat, 0, P.sqrt(P.where(flat, 1, variance)))


_spread("var", lambda variance: variance, "variance")
_spread("std", _root, "standard deviation")


def _running(name: str, function: Callable[..., Tensor], what: str) -> None:
    def body(a: Tensor, *, axis: int | None = None, dtype: np.dtype | None = None) -> Tensor:
        dtype = accumulating(a.dtype) if dtype is None else dtype
        x = _terms(a.reshape(a.size) if axis is None or not a.ndim else a, dtype)
        return function(x, axis or 0).astype(dtype)

    doc = f"Give the running {what} along `axis`, or of the flattened array."
    numpy_operator(name, gives=accumulating, doc=doc)(body)


_running("_np_cumsum", P.cumulative_sum, "totals")
_running("_npi_cumprod", cumulative_product, "products")


@numpy_operator("_np_trace", gives=accumulating)
def trace(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Give the sum along a diagonal of two axes."""
    return P.reduce_sum(diagonal(data, offset, axis1, axis2).astype(accumulating(data.dtype)), -1)


@numpy_operator("_npi_diff")
def diff(a: Tensor, *, n: Annotated[int, AtLeast(0)] = 1, axis: int = -1) -> Tensor:
    """Give the differences of neighbours along `axis`, `n` times over."""
    for _ in range(min(n, a.shape[P.normalize_axis(axis, a.ndim)])):
        a = P.slice_axis(a, axis, 1, None) - P.slice_axis(a, axis, None, -1)
    return a


@numpy_operator("_npi_ediff1d", gives=lambda x, *_: x)
def ediff1d(
    input1: Tensor,
    input2: Tensor | None = None,
    input3: Tensor | None = None,
    *,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: float | None = None,
    to_end_scalar: float | None = None,
) -> Tensor:
    """Give the differences of neighbours in the flattened array, between optional ends."""
    arrays = [x.reshape(x.size).astype(input1.dtype) for x in (input2, input3) if x is not None]
    if len(arrays) != to_begin_arr_given + to_end_arr_given:
        raise MXNetValueError("there must be one further input for each end given as an array")

    def end(is_array: bool, number: float | None) -> list[Tensor]:
        if is_array:
            return [arrays.pop(0)]
        return [] if number is None else [P.full((1,), number, input1.dtype)]

    head, tail = end(to_begin_arr_given, to_begin_scalar), end(to_end_arr_given, to_end_scalar)
    return P.concatenate([*head, diff(input1.reshape(input1.size)), *tail], 0)
