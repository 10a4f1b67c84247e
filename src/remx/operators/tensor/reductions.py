"""Operators that combine the elements along some axes."""

from collections.abc import Callable
from functools import reduce
from typing import Annotated, Literal

import numpy as np

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64, is_float, largest_position
from remx.operators.attributes import Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Indices, OwnDType
from remx.operators.solver import Shapes, Solver
from remx.operators.tensor.classic import (
    DTypes,
    gives,
    link_dtypes,
    reduced,
    reduced_shape,
    with_sparse,
)
from remx.primitives import Axes, Tensor


def _reduced_axes(axis: int | Ints | None, ndim: int, exclude: bool = False) -> Ints:
    if axis is None or axis == ():
        return tuple(range(ndim))
    named = P.normalize_axes(axis, ndim)
    return tuple(a for a in range(ndim) if (a in named) != exclude)


def _reduces(solver: Solver, shapes: Shapes, **attributes: object) -> None:
    axis, keepdims, exclude = (attributes.get(name) for name in ("axis", "keepdims", "exclude"))
    axes = _reduced_axes(axis, len(shapes.data), bool(exclude))  # type: ignore[arg-type]
    sizes = [1 if a in axes else n for a, n in enumerate(shapes.data) if keepdims or a not in axes]
    solver.equal(shapes.output, reduced_shape(sizes))


def _reduction(names: tuple[str, ...], function: Callable[..., Tensor], what: str) -> None:
    def body(
        data: Tensor, *, axis: Ints | None = None, keepdims: bool = False, exclude: bool = False
    ) -> Tensor:
        return reduced(function(data, _reduced_axes(axis, data.ndim, exclude), keepdims))

    doc = (
        f"Give {what} along `axis`, along the other axes if `exclude`, or by default along all.\n\n"
        "With `keepdims`, those axes remain with size 1."
    )
    operator(*names, constraints=_reduces, doc=doc)(body)


def nansum(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return P.reduce_sum(P.where(P.is_nan(x), 0, x), axes, keepdims)


def nanprod(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    return P.reduce_prod(P.where(P.is_nan(x), 1, x), axes, keepdims)


def square_sum(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    wide = P.widen(x) if is_float(x.dtype) else x
    return P.reduce_sum(wide * wide, axes, keepdims).astype(x.dtype)


_reduction((*with_sparse("sum"), "sum_axis"), P.reduce_sum, "the sum")
_reduction(with_sparse("mean"), P.mean, "the mean")
_reduction(("prod",), P.reduce_prod, "the product")
_reduction(("max", "max_axis"), P.reduce_max, "the greatest element")
_reduction(("min", "min_axis"), P.reduce_min, "the least element")
_reduction(("nansum",), nansum, "the sum of all but the NaNs")
_reduction(("nanprod",), nanprod, "the product of all but the NaNs")
_reduction(("_square_sum",), square_sum, "the sum of squares")


def euclidean_norm(x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    """In float64, where no square of a float32 overflows. The gradient at the origin is zero."""
    total = square_sum(x.astype(FLOAT64), axes, keepdims)
    origin = P.equal(total, 0)
    return P.where(origin, 0, P.sqrt(P.where(origin, 1, total)))


@operator(*with_sparse("norm"), constraints=_reduces)
def norm(
    data: Tensor,
    *,
    ord: Literal[1, 2] = 2,
    axis: Ints | None = None,
    out_dtype: np.dtype | None = None,
    keepdims: bool = False,
) -> Tensor:
    """Give the L1 or L2 norm of the elements along `axis`, or of all of them."""
    axes = _reduced_axes(axis, data.ndim)
    dtype = data.dtype if out_dtype is None else out_dtype
    if ord == 2:
        return reduced(euclidean_norm(data, axes, keepdims).astype(dtype))
    wide = data.astype(FLOAT64) if dtype == FLOAT64 else P.widen(data)
    return reduced(P.reduce_sum(abs(wide), axes, keepdims).astype(dtype))


@norm.dtypes
def _(inputs: DTypes, outputs: DTypes, *, out_dtype: np.dtype | None) -> None:
    if out_dtype is None:
        link_dtypes((inputs, 0), (outputs, 0))
    else:
        outputs[0] = out_dtype


def _in_dtype_of(data: Tensor, positions: Tensor, axis: int | None) -> Tensor:
    """MXNet gives positions the dtype of the data. One that this would change is an error."""
    length = data.size if axis is None or not data.ndim else data.shape[axis]
    stored = positions.astype(data.dtype)
    if length - 1 <= largest_position(data.dtype):
        return stored
    problem = f"a position does not fit the data's {data.dtype}; cast the data to a wider dtype"
    return P.require(stored, P.equal(stored.astype(INT64), positions), problem)


def _position(name: str, function: Callable[..., Tensor], which: str) -> None:
    def body(data: Tensor, *, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return reduced(_in_dtype_of(data, function(data, axis, keepdims), axis))

    doc = f"Give the position of the first {which} element, or NaN, in the dtype of `data`."
    operator(name, constraints=_reduces, doc=doc)(body)


_position("argmax", P.argmax, "greatest")
_position("argmin", P.argmin, "least")


@operator("argmax_channel")
def argmax_channel(data: Tensor) -> Tensor:
    """Give the position of the greatest element along axis 1."""
    return _in_dtype_of(data, P.argmax(data, 1), 1)


@operator("cumsum")
def cumsum(a: Tensor, *, axis: int | None = None, dtype: np.dtype | None = None) -> Tensor:
    """Give the running totals along `axis`, or of the flattened array, adding in `dtype`."""
    x = a if dtype is None else a.astype(dtype)
    x = x.astype(INT64) if x.dtype.kind == "b" else x
    return P.cumulative_sum(x.reshape(x.size) if axis is None or not x.ndim else x, axis or 0)


@cumsum.dtypes
def _(inputs: DTypes, outputs: DTypes, *, dtype: np.dtype | None) -> None:
    added = inputs[0] if dtype is None else dtype
    if added is not None:
        outputs[0] = INT64 if added.kind == "b" else added


def everywhere(condition: Tensor) -> Tensor:
    return P.reduce_min(condition) if condition.size else P.constant(True, bool)


def is_finite(x: Tensor) -> Tensor:
    return abs(x) < np.inf if is_float(x.dtype) else P.full(x.shape, True, bool)


def _finite_flag(arrays: list[Tensor], previous: Tensor | None, init_output: bool) -> Tensor:
    if not init_output and previous is None:
        raise ShapeError("init_output=False needs an `out` array that holds the answer so far")
    flags = [everywhere(is_finite(x)) for x in arrays]
    if not init_output and previous is not None:
        flags.append(everywhere(P.not_equal(previous, 0)))
    return reduce(P.bitwise_and, flags).astype(FLOAT32).reshape(1)


@operator("all_finite")
def all_finite(
    data: Tensor, previous: Annotated[Tensor | None, OwnDType] = None, *, init_output: bool = True
) -> Tensor:
    """Give [1] if no element is infinite or NaN, else [0].

    Unless `init_output` is set, the answer so far, `previous`, must be 1 too.
    """
    return _finite_flag([data], previous, init_output)


@operator("multi_all_finite")
def multi_all_finite(*data: Indices, num_arrays: Count = 1, init_output: bool = True) -> Tensor:
    """Give [1] if no element of `num_arrays` arrays is infinite or NaN, else [0].

    Unless `init_output` is set, the answer so far, which follows the arrays, must be 1 too.
    """
    if not 0 <= len(data) - num_arrays <= (not init_output):
        raise ShapeError(f"num_arrays is {num_arrays}, but there are {len(data)} inputs")
    previous = data[-1] if len(data) > num_arrays else None
    return _finite_flag(list(data[:num_arrays]), previous, init_output)


@operator("_contrib_allclose")
def allclose(
    a: Tensor, b: Tensor, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = True
) -> Tensor:
    """Give 1, as a uint8 of no axes, if `abs(a - b) <= atol + rtol * abs(b)` everywhere, or 0."""
    x, y = map(P.widen, P.unify(a, b))
    close = P.equal(x, y) | ((abs(x - y) <= abs(y) * rtol + atol) & is_finite(y))
    if equal_nan:
        close |= P.is_nan(x) & P.is_nan(y)
    return everywhere(close).astype("uint8")


@allclose.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.b, shapes.a)


@operator("_contrib_getnnz", constraints=_reduces)
def getnnz(data: Tensor, *, axis: int | None = None) -> Tensor:
    """Count the elements that are not zero, along `axis` or in all, as int64."""
    return reduced(P.reduce_sum(P.not_equal(data, 0).astype(INT64), axis))


all_finite.dtypes(gives(FLOAT32))
multi_all_finite.dtypes(gives(FLOAT32))
allclose.dtypes(gives(np.dtype("uint8")))
getnnz.dtypes(gives(INT64))
