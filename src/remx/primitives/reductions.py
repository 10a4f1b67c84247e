"""Sums, products, extremes and their positions."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from remx.errors import MXNetValueError
from remx.graph import Kind, Primitive, Shape, Spec, product
from remx.graph.dtypes import BOOL, FLOAT64, INT64, DType, extremes, is_float
from remx.kernel import expr
from remx.primitives.arithmetic import equal
from remx.primitives.elementwise import where, widen
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.views import broadcast_to, drop_axes, flip, normalize_axes, normalize_axis

type Axes = int | Iterable[int] | None
type Operation = Literal["sum", "prod", "max", "min"]
_UFUNCS: dict[str, Any] = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}


def _kept_shape(shape: Shape, axes: tuple[int, ...]) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


@primitive
class Reduce(Primitive):
    """Combine the elements along some axes, which remain with size 1."""

    kind = Kind.REDUCE
    operation: Operation
    axes: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        return Spec(_kept_shape(x.shape, self.axes), x.dtype)

    def evaluate(self, x: Any) -> Any:
        rounds = self.operation in ("sum", "prod") and is_float(x.dtype)
        reduce = _UFUNCS[self.operation].reduce
        total = reduce(x, self.axes, FLOAT64 if rounds else x.dtype, None, True)
        return total.astype(x.dtype, copy=False)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Sequence[Any]:
        if self.operation == "sum":
            return (broadcast_to(grad, x.shape),)
        if self.operation != "prod":
            return (where(equal(x, result), grad, 0),)  # Each of several ties gets it, as in MXNet.
        # The product of the others, with the zeros kept out of the division.
        zero = equal(x, 0)
        nonzero = where(zero, 1, x)
        others = Tensor(self, (nonzero,)) / nonzero
        other_zeros = reduce_sum(zero.astype(INT64), self.axes, True) - zero.astype(INT64)
        zeros = where(zero, x, 0)  # Worth nothing, but it carries the second derivative.
        lone_zero = reduce_sum(zeros, self.axes, True) - zeros
        factor = where(equal(other_zeros, 0), 1, where(equal(other_zeros, 1), lone_zero, 0))
        return (grad * others * factor,)

    def identity(self, dtype: DType) -> Any:
        low, high = extremes(dtype)
        return {"sum": 0, "prod": 1, "max": low, "min": high}[self.operation]

    def lower(self, total: expr.Expr, x: expr.Expr) -> expr.Expr:
        """One step."""
        if self.operation == "max":
            return expr.maximum(total, x)
        if self.operation == "min":
            return expr.minimum(total, x)
        if self.operation == "prod":
            return total * x
        return total | x if x.dtype == BOOL else total + x


@primitive
class ArgReduce(Primitive):
    """The first position of the extreme, or of a NaN, counted in C order over `axes`."""

    kind = Kind.REDUCE
    operation: Literal["max", "min"]
    axes: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        return Spec(_kept_shape(x.shape, self.axes), INT64)

    def evaluate(self, x: Any) -> Any:
        kept = [axis for axis in range(x.ndim) if axis not in self.axes]
        rows = x.transpose(*kept, *self.axes).reshape(-1, product(x.shape[a] for a in self.axes))
        found = rows.argmax(1) if self.operation == "max" else rows.argmin(1)
        return found.astype(INT64, copy=False).reshape(_kept_shape(x.shape, self.axes))

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return (None,)


@primitive
class CumulativeSum(Primitive):
    has_routine = True
    axis: int

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        return np.cumsum(x, self.axis, FLOAT64 if is_float(x.dtype) else x.dtype).astype(x.dtype)

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (flip(cumulative_sum(flip(grad, [self.axis]), self.axis), [self.axis]),)


def _reduce(kind: Any, operation: str, x: Tensor, axes: Axes, keepdims: bool) -> Tensor:
    reduced = tuple(sorted(normalize_axes(axes, x.ndim)))
    if operation in ("max", "min") and any(x.shape[axis] == 0 for axis in reduced):
        raise MXNetValueError(f"an empty axis has no {operation}: the shape is {x.shape}")
    if reduced or kind is ArgReduce:
        x = Tensor(kind(operation, reduced), (x,))
    return x if keepdims else drop_axes(x, reduced)


def reduce_sum(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """The result has the dtype of `x`, but float16 is accumulated in float32 or better."""
    return _reduce(Reduce, "sum", x, axes, keepdims)


def reduce_prod(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(Reduce, "prod", x, axes, keepdims)


def reduce_max(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(Reduce, "max", x, axes, keepdims)


def reduce_min(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(Reduce, "min", x, axes, keepdims)


def argmax(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(ArgReduce, "max", x, axes, keepdims)


def argmin(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    return _reduce(ArgReduce, "min", x, axes, keepdims)


def mean(x: Tensor, axes: Axes = None, keepdims: bool = False) -> Tensor:
    """Computed in a wide enough float type, and returned in the dtype of `x`."""
    reduced = normalize_axes(axes, x.ndim)
    count = product(x.shape[axis] for axis in reduced)
    return (reduce_sum(widen(x), reduced, keepdims) / count).astype(x.dtype)


def sum_to_shape(x: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting."""
    padded = (1,) * (x.ndim - len(shape)) + shape
    axes = [axis for axis, size in enumerate(padded) if size == 1 and x.shape[axis] != 1]
    return reduce_sum(x, axes, keepdims=True).reshape(shape)


def cumulative_sum(x: Tensor, axis: int) -> Tensor:
    return Tensor(CumulativeSum(normalize_axis(axis, x.ndim)), (x,))
