"""Arrays made from numbers and shapes alone. The front ends place them on `ctx`."""

import math
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, Shape
from remx.graph.dtypes import FLOAT32, FLOAT64, INT64, DType, is_float
from remx.operators.attributes import AtLeast, Count, Ints, Scalar
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver, Undetermined, same_shape
from remx.operators.tensor.classic import DTypes, gives, with_sparse
from remx.primitives import Tensor
from remx.runtime import MODE

Number = int | float
Length = Annotated[int, AtLeast(0)]


class UnknownShape(ShapeError, Undetermined):
    """An error for an array; in a symbol, a shape that its neighbours may yet settle."""


def declared(shape: Sequence[Dim] | None) -> list[Any] | None:
    """The `shape` attribute, in which 0, or -1 under NumPy's shape rules, is an unknown size."""
    if shape is None or not (shape or MODE.numpy_shape):
        return None
    if any(size < -1 for size in shape):
        raise ShapeError(f"shape {shape} has a negative size")
    return [UNKNOWN if size < (0 if MODE.numpy_shape else 1) else size for size in shape]


def settled(shape: Sequence[Dim] | None) -> Shape:
    sizes = declared(shape)
    if sizes is None or any(size is UNKNOWN for size in sizes):
        raise UnknownShape(f"shape {shape} is not fully known")
    return tuple(sizes)


def as_declared(solver: Solver, shapes: Shapes, *, shape: Ints | None) -> None:
    solver.equal(shapes.output, declared(shape), "the argument `shape`")


@operator("_zeros", constraints=as_declared)
def zeros(*, shape: Ints = (), ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
    """Make an array of zeros."""
    return P.full(settled(shape), 0, dtype)


@operator("_zeros_without_dtype", constraints=as_declared)
def zeros_without_dtype(
    *, shape: Ints | None = None, ctx: str = "", dtype: Literal[-1] | np.dtype = -1
) -> Tensor:
    """Make an array of zeros, whose dtype is left to inference, or else is float32."""
    return P.full(settled(shape), 0, dtype if isinstance(dtype, np.dtype) else FLOAT32)


@zeros_without_dtype.dtypes
def _(inputs: DTypes, outputs: DTypes, *, dtype: Any) -> None:
    if isinstance(dtype, np.dtype):
        outputs[0] = dtype


@operator("_ones", constraints=as_declared)
def ones(*, shape: Ints = (), ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
    """Make an array of ones."""
    return P.full(settled(shape), 1, dtype)


@operator("_full", "_npi_full", constraints=as_declared)
def full(
    *, shape: Ints | None = None, ctx: str = "", dtype: np.dtype = FLOAT32, value: Scalar
) -> Tensor:
    """Make an array in which every element is `value`."""
    return P.full(settled(shape), value, dtype)


@operator(*with_sparse("zeros_like"), constraints=same_shape)
def zeros_like(data: Tensor) -> Tensor:
    """Make zeros in the shape and dtype of `data`."""
    return P.zeros_like(data)


@operator("ones_like", constraints=same_shape)
def ones_like(data: Tensor) -> Tensor:
    """Make ones in the shape and dtype of `data`."""
    return P.ones_like(data)


def progression(shape: Shape, start: Number, step: Number, repeat: int, dtype: DType) -> Tensor:
    """`start`, `start + step` and so on in C order, each `repeat` times."""
    steps = P.iota(*shape) if repeat == 1 else P.iota(*shape) // repeat
    whole = isinstance(start, int) and isinstance(step, int)
    return (steps.astype(INT64 if whole else FLOAT64) * step + start).astype(dtype)


def range_length(start: Number, stop: Number, step: Number) -> int:
    if step == 0 or not math.isfinite((stop - start) / step):
        raise MXNetValueError(f"the range from {start} to {stop} in steps of {step} has no end")
    if all(isinstance(number, int) for number in (start, stop, step)):
        return max(-int((start - stop) // step), 0)
    return max(math.ceil((stop - start) / step), 0)


@operator("_arange")
def arange(
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    repeat: Count = 1,
    infer_range: bool = False,
    ctx: str = "",
    dtype: np.dtype = FLOAT32,
    shape: Ints | None = None,
) -> Tensor:
    """Count from `start` up to, but without, `stop`, giving each number `repeat` times.

    With no `stop`, count from 0 up to `start`, unless `infer_range` is set: then count from
    `start` until the `shape` that a symbol infers is full. For an integer `dtype`, `start` and
    `step` lose their fractions once the length is found.
    """
    if stop is None and not infer_range:
        start, stop = 0, start
    sizes = settled(shape) if stop is None else (range_length(start, stop, step) * repeat,)
    if not is_float(dtype) and math.isfinite(start + step):
        start, step = int(start), int(step)
    return progression(sizes, start, step, repeat, dtype)


@arange.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.rank(shapes.output, 1)


@operator("_contrib_arange_like", "_npx_arange_like")
def arange_like(
    data: Tensor,
    *,
    start: Number = 0,
    step: Number = 1,
    repeat: Count = 1,
    ctx: str = "",
    axis: int | None = None,
) -> Tensor:
    """Count from `start` to fill the shape of `data`, or a vector as long as one `axis` of it."""
    shape = data.shape if axis is None else (data.shape[P.normalize_axis(axis, data.ndim)],)
    return progression(shape, start, step, repeat, data.dtype)


@arange_like.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int | None) -> None:
    solver.equal(shapes.output, shapes.data if axis is None else (shapes.data[axis],))


@operator("_linspace", "_npi_linspace")
def linspace(
    *,
    start: float,
    stop: float,
    num: Length,
    endpoint: bool = True,
    ctx: str = "",
    dtype: np.dtype = FLOAT32,
) -> Tensor:
    """Give `num` evenly spaced numbers from `start` to `stop`, the last of them if `endpoint`."""
    intervals = max(num - endpoint, 1)
    values = progression((num,), start, (stop - start) / intervals, 1, FLOAT64)
    return P.where(P.equal(P.iota(num), intervals), stop, values).astype(dtype)


@operator("_eye")
def eye(
    *, N: Length, M: Length = 0, k: int = 0, ctx: str = "", dtype: np.dtype = FLOAT32
) -> Tensor:
    """Make `N` rows of `M` columns (`N` if 0), with ones on the `k`th diagonal above the main."""
    shape = (N, M or N)
    return P.equal(P.positions(shape, 1) - P.positions(shape, 0), k).astype(dtype)


def _vector(sizes: Sequence[Dim]) -> Tensor:
    if not sizes:
        return P.full((0,), 0, INT64)
    return P.concatenate([P.full((1,), size, INT64) for size in sizes], 0)


@operator("shape_array", "_npx_shape_array")
def shape_array(data: Tensor) -> Tensor:
    """Give the shape as an int64 vector."""
    return _vector(data.shape)


@operator("size_array")
def size_array(data: Tensor) -> Tensor:
    """Give the number of elements as an int64 vector of length 1."""
    return _vector([data.size])


@operator("_contrib_index_array")
def index_array(data: Tensor, *, axes: Ints | None = None) -> Tensor:
    """Give each element's own index, along all or some `axes`, on a new last axis, as int64."""
    chosen = range(data.ndim) if axes is None else [P.normalize_axis(a, data.ndim) for a in axes]
    if not chosen:
        return P.full((*data.shape, 0), 0, INT64)
    return P.stack([P.broadcast_to(P.positions(data.shape, a), data.shape) for a in chosen], -1)


for _operator in (shape_array, size_array, index_array):
    _operator.dtypes(gives(INT64))
