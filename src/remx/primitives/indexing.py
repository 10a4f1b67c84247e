"""Reading and writing at positions that are themselves arrays."""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from remx.errors import MXNetError, MXNetIndexError, ShapeError
from remx.graph import Kind, Primitive, Shape, Spec
from remx.graph.dtypes import INT64
from remx.kernel import expr
from remx.kernel.index import Index
from remx.primitives.arithmetic import equal, maximum, minimum
from remx.primitives.elementwise import broadcast_shapes, unify, where
from remx.primitives.reductions import reduce_min
from remx.primitives.sources import constant, full, iota, positions, zeros_like
from remx.primitives.tensor import Tensor, Value, primitive
from remx.primitives.views import broadcast_index, broadcast_to, move_axis, normalize_axis

# What comes before the message of a check, which fails long after its operator has returned.
CHECK_PREFIX: ContextVar[str] = ContextVar("check_prefix", default="")


def _selected_shape(shape: Shape, indices: Sequence[Spec]) -> Shape:
    if len(indices) > len(shape):
        raise MXNetIndexError(f"{len(indices)} indices are too many for shape {shape}")
    common = broadcast_shapes(*[index.shape for index in indices])
    if 0 in shape[: len(indices)] and 0 not in common:
        raise MXNetIndexError(f"no index is inside an empty axis: the shape is {shape}")
    return (*common, *shape[len(indices) :])


@primitive
class Gather(Primitive):
    """NumPy's `x[i, j, ...]` for int64 arrays on the leading axes. `gather` keeps them inside."""

    kind = Kind.REINDEX

    def memory_order(self, ndim: int) -> tuple[int, ...]:
        return tuple(range(ndim))

    def infer(self, x: Spec, *indices: Spec) -> Spec:
        return Spec(_selected_shape(x.shape, indices), x.dtype)

    def evaluate(self, x: Any, *indices: Any) -> Any:
        return x[indices]

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, *indices: Tensor) -> Sequence[Any]:
        spread = Tensor(Scatter(accumulate=True), (zeros_like(x), grad, *indices))
        return spread, *[None] * len(indices)

    def lower(self, index: tuple[Index, ...], x: expr.Operand, *indices: expr.Operand) -> expr.Expr:
        split = len(index) - (len(x.shape) - len(indices))
        found = [Index.of(i.at(broadcast_index(index[:split], i.shape))) for i in indices]
        return x.at((*found, *index[split:]))

    def work(self, result: Spec, *operands: Spec) -> Any:
        return result.size


@primitive
class Scatter(Primitive):
    """`x` with `values` added or written where `Gather` would read. The last write wins."""

    has_routine = True
    accumulate: bool

    def infer(self, x: Spec, values: Spec, *indices: Spec) -> Spec:
        return x

    def evaluate(self, x: Any, values: Any, *indices: Any) -> Any:
        result = x.copy()
        if self.accumulate:
            np.add.at(result, indices, values)
        else:
            result[indices] = values
        return result

    def gradient(
        self, grad: Tensor, result: Tensor, x: Tensor, values: Tensor, *indices: Tensor
    ) -> Sequence[Any]:
        taken, nothing = Tensor(Gather(), (grad, *indices)), [None] * len(indices)
        if self.accumulate:
            return grad, taken, *nothing
        writer = iota(*values.shape)
        last = Tensor(self, (full(x.shape, 0, INT64), writer, *indices))
        kept = equal(Tensor(Gather(), (last, *indices)), writer)
        return Tensor(self, (grad, zeros_like(values), *indices)), where(kept, taken, 0), *nothing


@primitive
class Check(Primitive):
    """False if the operand is true, and otherwise an error."""

    error: type[MXNetError]
    message: str

    def infer(self, holds: Spec) -> Spec:
        return Spec((), np.dtype(bool))

    def evaluate(self, holds: Any) -> Any:
        if not holds:
            raise self.error(self.message)
        return np.zeros((), bool)

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return (None,)


def require(
    x: Tensor, condition: Tensor, message: str, error: type[MXNetError] = MXNetIndexError
) -> Tensor:
    """`x`, provided that `condition` holds everywhere. If not, reading the result raises."""
    if condition.size == 0:
        return x
    check = Check(error, CHECK_PREFIX.get() + message)
    return where(Tensor(check, (reduce_min(condition),)), 0, x)


def _clipped(shape: Shape, indices: Sequence[Tensor]) -> list[Tensor]:
    """Indices as int64, moved inside the array: no kernel ever sees one that is outside."""
    if len(indices) > len(shape):
        raise MXNetIndexError(f"{len(indices)} indices are too many for shape {shape}")
    return [minimum(maximum(i.astype(INT64), 0), size - 1) for i, size in zip(indices, shape)]


def gather(x: Tensor, *indices: Tensor) -> Tensor:
    """`x[indices]`, for indices of any dtype. One that is out of range is clipped."""
    return Tensor(Gather(), (x, *_clipped(x.shape, indices)))


def scatter(x: Tensor, indices: Sequence[Tensor], values: Value, *, accumulate: bool) -> Tensor:
    """`x` with `values` added or written at `x[indices]`, which are clipped as in `gather`."""
    inside = _clipped(x.shape, indices)
    x, values = unify(x, values)
    values = broadcast_to(values, _selected_shape(x.shape, [index.spec for index in inside]))
    return Tensor(Scatter(accumulate), (x, values, *inside))


def take(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take`, clipping."""
    axis = normalize_axis(axis, x.ndim)
    taken = gather(move_axis(x, axis, 0), indices)
    front = range(indices.ndim, indices.ndim + axis)
    return taken.transpose((*front, *range(indices.ndim), *range(front.stop, taken.ndim)))


def take_along_axis(x: Tensor, indices: Tensor, axis: int) -> Tensor:
    """NumPy's `take_along_axis`, clipping."""
    axis = normalize_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise ShapeError(f"indices of shape {indices.shape} do not match data of shape {x.shape}")
    grid = [positions(x.shape, i) for i in range(x.ndim)]
    grid[axis] = _clipped(x.shape[axis:], [indices])[0]
    return Tensor(Gather(), (x, *grid))


def checked_indices(indices: Tensor, extent: Any, what: str = "an index") -> Tensor:
    """int64 indices with the negative ones counted from the end. One out of range is an error."""
    whole, size = indices.astype(INT64), constant(extent, INT64)
    inside = (whole >= -size) & (whole < size) & equal(indices, indices)
    return require(where(whole < 0, whole + size, whole), inside, f"{what} is out of range")
